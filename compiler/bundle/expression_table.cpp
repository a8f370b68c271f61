#include "compiler/bundle/expression_table.h"

#include "llvm/ADT/TypeSwitch.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

namespace warpsmith {
namespace {

using fb::ExprOp;

std::optional<ExprOp> binaryOp(Operation* op) {
  const bool onTruth = op->getResult(0).getType().isInteger(1);
  if (!onTruth && !op->getResult(0).getType().isInteger(64)) return std::nullopt;
  if (isa<arith::AndIOp>(op)) return ExprOp::And;
  if (isa<arith::OrIOp>(op)) return ExprOp::Or;
  if (onTruth) return isa<arith::XOrIOp>(op) ? std::optional(ExprOp::NotEqual) : std::nullopt;
  if (isa<arith::AddIOp>(op)) return ExprOp::Add;
  if (isa<arith::SubIOp>(op)) return ExprOp::Sub;
  if (isa<arith::MulIOp>(op)) return ExprOp::Mul;
  if (isa<arith::DivSIOp>(op)) return ExprOp::Div;
  if (isa<arith::CeilDivSIOp>(op)) return ExprOp::CeilDiv;
  if (isa<arith::RemSIOp>(op)) return ExprOp::Rem;
  if (isa<arith::MinSIOp>(op)) return ExprOp::Min;
  if (isa<arith::MaxSIOp>(op)) return ExprOp::Max;
  return std::nullopt;
}

}  // namespace

ExpressionTable::ExpressionTable(host::ProgramOp program) {
  for (auto [index, declared] : llvm::enumerate(program.getOps<host::ArgumentOp>())) {
    arguments_[declared.getName()] = static_cast<int32_t>(index);
  }
}

int32_t ExpressionTable::add(Value value) {
  if (const auto known = translated_.find(value); known != translated_.end()) return known->second;
  const int32_t entry = translate(value.getDefiningOp());
  translated_[value] = entry;
  return entry;
}

std::vector<int32_t> ExpressionTable::add(ValueRange values) {
  std::vector<int32_t> entries;
  for (const Value value : values) entries.push_back(add(value));
  return entries;
}

int32_t ExpressionTable::translate(Operation* op) {
  if (APInt bits; matchPattern(op, m_ConstantInt(&bits))) {
    return constant(bits.getBitWidth() == 1 ? static_cast<int64_t>(bits.getZExtValue()) : bits.getSExtValue());
  }
  if (APFloat real(0.0F); matchPattern(op, m_ConstantFloat(&real))) {
    return constant(static_cast<int64_t>(real.bitcastToAPInt().getZExtValue()));
  }
  const auto alongAxis = [&](ExprOp query, auto axisOp) {
    return intern(query, argument(axisOp.getArgument()), static_cast<int32_t>(axisOp.getAxis()));
  };
  return llvm::TypeSwitch<Operation*, int32_t>(op)
      .Case([&](host::SizeOp size) { return alongAxis(ExprOp::Size, size); })
      .Case([&](host::StrideOp stride) { return alongAxis(ExprOp::Stride, stride); })
      .Case([&](host::AddressOp address) { return intern(ExprOp::Address, argument(address.getArgument())); })
      .Case([&](host::ScalarOp scalar) { return intern(ExprOp::Scalar, argument(scalar.getArgument())); })
      .Case([&](host::SmCountOp) { return intern(ExprOp::SmCount); })
      .Case([&](host::HasBoxRowsOp) { return intern(ExprOp::Constant, static_cast<int32_t>(fb::Feature::BoxRows)); })
      .Case([&](host::WorkspaceOp) { return intern(ExprOp::Workspace); })
      .Case([&](host::GroupOp group) { return intern(ExprOp::Group, static_cast<int32_t>(group.getField())); })
      .Case([&](host::PeerOp peer) { return intern(ExprOp::Peer, static_cast<int32_t>(peer.getRank())); })
      .Case([&](host::OverrideOp choice) { return translateOverride(choice); })
      .Case<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>([&](Operation* cast) { return translateCast(cast); })
      .Case([&](arith::CmpIOp comparison) { return translateComparison(comparison); })
      .Default([&](Operation*) {
        const std::optional<ExprOp> kind = isa<arith::SelectOp>(op) ? ExprOp::Select : binaryOp(op);
        if (!kind) return refuse(op);
        std::vector<int32_t> operands = add(op->getOperands());
        operands.resize(3);
        return intern(*kind, operands[0], operands[1], operands[2]);
      });
}

/// The table holds a truth value as 0 or 1, and every other integer sign-extended.
int32_t ExpressionTable::translateCast(Operation* op) {
  const int32_t source = add(op->getOperand(0));
  const bool narrows = isa<arith::TruncIOp>(op);
  const unsigned bits = (narrows ? op->getResult(0) : op->getOperand(0)).getType().getIntOrFloatBitWidth();
  if (isa<arith::ExtSIOp>(op)) return bits == 1 ? intern(ExprOp::Sub, constant(0), source) : source;
  if (bits == 1 && !narrows) return source;
  const int32_t modulus = constant(int64_t{1} << bits);
  const auto lowBits = [&](int32_t value) {
    return intern(ExprOp::Rem, intern(ExprOp::Add, intern(ExprOp::Rem, value, modulus), modulus), modulus);
  };
  if (bits == 1 || !narrows) return lowBits(source);
  const int32_t half = constant(int64_t{1} << (bits - 1));
  return intern(ExprOp::Sub, lowBits(intern(ExprOp::Add, source, half)), half);
}

int32_t ExpressionTable::translateComparison(Operation* op) {
  const int32_t left = add(op->getOperand(0));
  const int32_t right = add(op->getOperand(1));
  switch (cast<arith::CmpIOp>(op).getPredicate()) {
    case arith::CmpIPredicate::eq: return intern(ExprOp::Equal, left, right);
    case arith::CmpIPredicate::ne: return intern(ExprOp::NotEqual, left, right);
    case arith::CmpIPredicate::slt: return intern(ExprOp::Less, left, right);
    case arith::CmpIPredicate::sle: return intern(ExprOp::LessEqual, left, right);
    case arith::CmpIPredicate::sgt: return intern(ExprOp::Less, right, left);
    case arith::CmpIPredicate::sge: return intern(ExprOp::LessEqual, right, left);
    default: return refuse(op);
  }
}

int32_t ExpressionTable::translateOverride(host::OverrideOp op) {
  fb::OverrideT choice;
  choice.name = op.getName();
  for (const StringRef option : op.getOptions().getAsValueRange<StringAttr>()) choice.options.push_back(option.str());
  for (const fb::OverrideT& known : overrides_)
    if (known.name == choice.name && known.options == choice.options) return known.expr;
  // Not interned: forcing it must change no other -1.
  choice.expr = static_cast<int32_t>(entries_.size());
  entries_.emplace_back(ExprOp::Constant, 0, 0, 0, -1);
  return overrides_.emplace_back(std::move(choice)).expr;
}

int32_t ExpressionTable::refuse(Operation* op) {
  op->emitOpError("cannot be evaluated at launch");
  valid_ = false;
  return constant(0);
}

int32_t ExpressionTable::intern(ExprOp op, int32_t a, int32_t b, int32_t c, int64_t value) {
  const auto [entry, isNew] = interned_.try_emplace({op, a, b, c, value}, entries_.size());
  if (isNew) entries_.emplace_back(op, a, b, c, value);
  return entry->second;
}

}  // namespace warpsmith
