// The grammar of a module. What the statements mean is left to the kernel builder.
#include <charconv>
#include <cstring>

#include "runtime/simulator/fault.h"
#include "runtime/simulator/ptx/kernel_builder.h"
#include "runtime/simulator/ptx/lexer.h"
#include "runtime/simulator/ptx/type.h"

namespace warpsmith::sim {
namespace {

constexpr uint64_t kLargestVariable = 1 << 24;

class Parser {
 public:
  explicit Parser(Module& module) : module_(module), lexer_(module.source) {}

  void parse() {
    try {
      while (!lexer_.peek().empty()) parseTopLevel();
      if (target_.sm == 0) refusePtx("the module has no .target");
    } catch (const Fault& fault) {
      fail(fault.result, "PTX line ", line_, ": ", fault.message);
    }
  }

 private:
  void parseTopLevel() {
    line_ = lexer_.line();
    if (skipAnnotation()) return;
    const std::string_view word = lexer_.next();
    if (word == ".version") {
      lexer_.next();
    } else if (word == ".target") {
      parseTarget();
    } else if (word == ".address_size") {
      lexer_.expect("64");
    } else if (word == ".entry") {
      parseKernel();
    } else if (word == ".shared") {
      variables_.push_back(parseVariable(Space::Shared));
      lexer_.expect(";");
    } else if (word == ".global" || word == ".const") {
      parseGlobalVariable(word == ".global" ? Space::Global : Space::Constant);
    } else if (word != ".visible" && word != ".extern" && word != ".weak") {
      refusePtx("the simulator does not support `", word, "` here");
    }
  }

  /// Debug information and pragmas change no result.
  bool skipAnnotation() {
    if (lexer_.peek() == ".loc" || lexer_.peek() == ".file") {
      lexer_.skipLine();
      return true;
    }
    if (lexer_.peek() != ".pragma" && lexer_.peek() != ".section") return false;
    const std::string_view end = lexer_.next() == ".pragma" ? ";" : "}";
    while (!lexer_.accept(end)) lexer_.next();
    return true;
  }

  void parseTarget() {
    const std::string_view name = lexer_.name();
    if (!name.starts_with("sm_") || name.size() > 7) refusePtx("unknown target ", name);
    const bool specific = name.ends_with('a') || name.ends_with('f');
    target_ = {static_cast<int>(parseDigits(name.substr(3, name.size() - (specific ? 4 : 3)), 10)), specific, name};
    if (target_.sm < 80) refusePtx("the simulator needs sm_80 or later, not ", name);
    while (lexer_.accept(",")) lexer_.name();
  }

  const Type& parseType() {
    const std::string_view word = lexer_.next();
    const Type* type = word.starts_with('.') ? findType(word.substr(1)) : nullptr;
    if (type == nullptr) refusePtx("the simulator does not support the type `", word, "`");
    return *type;
  }

  uint64_t parseBounded(uint64_t largest) {
    const uint64_t value = lexer_.integer();
    if (value > largest) refusePtx(value, " is more than ", largest);
    return value;
  }

  Variable parseVariable(Space space, int* elementBytes = nullptr) {
    Variable variable{.space = space};
    if (lexer_.accept(".align")) variable.alignment = parseBounded(1 << 16);
    if (!std::has_single_bit(variable.alignment)) refusePtx("an alignment must be a power of two");
    variable.bytes = parseType().bytes();
    variable.alignment = std::max(variable.alignment, variable.bytes);
    if (elementBytes != nullptr) *elementBytes = static_cast<int>(variable.bytes);
    if (lexer_.accept(".ptr")) {
      while (lexer_.peek().starts_with('.') || lexer_.atNumber()) lexer_.next();
    }
    variable.name = lexer_.name();
    while (lexer_.accept("[")) {
      variable.bytes *=
          lexer_.peek() == "]" ? 0 : parseBounded(kLargestVariable / std::max(variable.bytes, uint64_t{1}));
      lexer_.expect("]");
    }
    return variable;
  }

  void parseGlobalVariable(Space space) {
    int elementBytes = 0;
    Variable variable = parseVariable(space, &elementBytes);
    GlobalVariable& global = module_.variables.emplace_back();
    global.name = variable.name;
    global.storage.resize(variable.bytes + variable.alignment);
    variable.address = roundUp(reinterpret_cast<uintptr_t>(global.storage.data()), variable.alignment);
    global.data = reinterpret_cast<uint8_t*>(*variable.address);
    global.bytes = variable.bytes;
    global.writable = space == Space::Global;
    if (lexer_.accept("=")) {
      uint64_t offset = 0;
      for (const Term& term : parseOperand().terms) {
        if (term.kind == Term::Kind::Name) refusePtx("the simulator does not support addresses in initialisers");
        if (offset >= variable.bytes) refusePtx(variable.name, " has too many initialisers");
        std::memcpy(global.data + offset, &term.value, elementBytes);
        offset += elementBytes;
      }
    }
    lexer_.expect(";");
    variables_.push_back(variable);
  }

  void parseKernel() {
    if (target_.sm == 0) refusePtx("a kernel comes before .target");
    Kernel& kernel = module_.kernels.emplace_back();
    kernel.name = lexer_.name();
    kernel.target = target_;
    KernelBuilder builder(kernel, variables_);
    if (lexer_.accept("(") && !lexer_.accept(")")) {
      do {
        lexer_.expect(".param");
        builder.declare(parseVariable(Space::Parameter));
      } while (lexer_.accept(","));
      lexer_.expect(")");
    }
    while (!lexer_.accept("{")) parseKernelDirective(kernel);
    builder.openScope();
    while (builder.inBody()) parseBodyItem(builder);
    builder.finish(line_);
  }

  cu::Dim3 parseDimensions() {
    uint32_t sizes[3] = {1, 1, 1};
    size_t count = 0;
    do {
      sizes[count++] = parseBounded(1 << 16);
    } while (count < 3 && lexer_.accept(","));
    return {sizes[0], sizes[1], sizes[2]};
  }

  void parseKernelDirective(Kernel& kernel) {
    line_ = lexer_.line();
    if (skipAnnotation()) return;
    const std::string_view word = lexer_.next();
    if (word == ".maxntid") {
      const cu::Dim3 bound = parseDimensions();
      kernel.maxThreads = std::min(kernel.maxThreads, uint64_t{bound.x} * bound.y * bound.z);
    } else if (word == ".reqntid") {
      kernel.requiredBlock = parseDimensions();
    } else if (word == ".reqnctapercluster") {
      kernel.requiredCluster = parseDimensions();
    } else if (word == ".minnctapersm") {
      kernel.minBlocks = parseBounded(1 << 16);
    } else if (word == ".maxnreg") {
      kernel.maxRegisters = parseBounded(1 << 16);
    } else if (word == ".maxclusterrank") {
      lexer_.integer();
    } else if (word != ".explicitcluster") {
      refusePtx("the simulator does not support `", word, "` on a kernel");
    }
  }

  void parseBodyItem(KernelBuilder& builder) {
    line_ = lexer_.line();
    if (skipAnnotation()) return;
    if (lexer_.accept("{")) {
      builder.openScope();
    } else if (lexer_.accept("}")) {
      builder.closeScope();
    } else if (lexer_.accept(".reg")) {
      parseRegisters(builder);
    } else if (lexer_.peek() == ".shared" || lexer_.peek() == ".local") {
      builder.declare(parseVariable(lexer_.next() == ".shared" ? Space::Shared : Space::Local));
      lexer_.expect(";");
    } else {
      parseStatement(builder);
    }
  }

  void parseRegisters(KernelBuilder& builder) {
    const Type& type = parseType();
    do {
      const std::string_view name = lexer_.name();
      std::optional<uint64_t> count;
      if (lexer_.accept("<")) {
        count = lexer_.integer();
        lexer_.expect(">");
      }
      builder.declareRegisters(name, count, type.bits);
    } while (lexer_.accept(","));
    lexer_.expect(";");
  }

  void parseLabel(KernelBuilder& builder, std::string_view name) {
    std::vector<std::string_view> table;
    if (lexer_.accept(".branchtargets")) {
      do {
        table.push_back(lexer_.name());
      } while (lexer_.accept(","));
      lexer_.expect(";");
    }
    builder.declareLabel(name, std::move(table));
  }

  void parseStatement(KernelBuilder& builder) {
    Statement statement{.line = line_};
    const char* start = lexer_.peek().data();
    if (lexer_.accept("@")) statement.guard = parseTerm();
    statement.opcode = lexer_.name();
    if (!statement.guard && lexer_.accept(":")) return parseLabel(builder, statement.opcode);
    if (lexer_.peek() != ";") {
      do {
        statement.operands.push_back(parseOperand());
      } while (lexer_.accept(","));
    }
    statement.text = {start, static_cast<size_t>(lexer_.peek().data() - start)};
    lexer_.expect(";");
    builder.add(statement);
  }

  void parseList(std::vector<Term>& terms) {
    do {
      terms.push_back(parseTerm());
    } while (lexer_.accept(","));
    lexer_.expect("}");
  }

  Operand parseOperand() {
    Operand operand;
    if (lexer_.accept("{")) {
      operand.kind = Operand::Kind::Vector;
      parseList(operand.terms);
    } else if (lexer_.accept("[")) {
      operand = {Operand::Kind::Address, {parseTerm()}};
      if (lexer_.accept(",")) {
        lexer_.expect("{");
        parseList(operand.terms);
      }
      lexer_.expect("]");
    } else {
      operand.terms.push_back(parseTerm());
      if (lexer_.accept("|")) operand = {Operand::Kind::Pair, {operand.terms[0], parseTerm()}};
    }
    return operand;
  }

  Term parseLiteral() {
    const bool minus = lexer_.accept("-");
    const std::string_view word = lexer_.peek();
    if (word.starts_with("0f") || word.starts_with("0F")) {
      return {Term::Kind::Single, {}, parseDigits(lexer_.next().substr(2), 16) ^ (minus ? 1ULL << 31 : 0)};
    }
    if (word.starts_with("0d") || word.starts_with("0D")) {
      return {Term::Kind::Double, {}, parseDigits(lexer_.next().substr(2), 16) ^ (minus ? 1ULL << 63 : 0)};
    }
    if (word.find('.') == std::string_view::npos) {
      const uint64_t value = lexer_.integer();
      return {Term::Kind::Integer, {}, minus ? 0 - value : value};
    }
    double value = 0;
    const char* end = word.data() + word.size();
    if (std::from_chars(&lexer_.next().front(), end, value).ptr != end) refusePtx("`", word, "` is not a number");
    return {Term::Kind::Double, {}, std::bit_cast<uint64_t>(minus ? -value : value)};
  }

  Term parseTerm() {
    const bool negated = lexer_.accept("!");
    Term term = lexer_.atNumber() || lexer_.peek() == "-" ? parseLiteral() : Term{Term::Kind::Name, lexer_.name()};
    term.negated = negated;
    while (lexer_.accept("+") || lexer_.peek() == "-") term.value += parseLiteral().value;
    return term;
  }

  Module& module_;
  Lexer lexer_;
  /// Where the item being parsed starts.
  uint32_t line_ = 1;
  Target target_;
  std::vector<Variable> variables_;
};

}  // namespace

std::shared_ptr<const Module> parseModule(std::string source) {
  auto module = std::make_shared<Module>();
  module->source = std::move(source);
  Parser(*module).parse();
  return module;
}

}  // namespace warpsmith::sim
