// Arithmetic, conversions, warp exchanges and atomics, on ordinary and on awkward values.
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tests/unit/simulator/conformance.h"

namespace warpsmith::sim::test {
namespace {

constexpr uint32_t kThreads = 128, kBlocks = 16, kCount = kThreads * kBlocks;

// Each line is one test, and `<a,b>` makes one for each choice. The operands are %r1 to %r4, their low halves %h1 to
// %h3, the 64-bit %x1 to %x3, and %p1. The result goes in %r0, %h0, %x0 or %p0.

constexpr const char* kIntegers = R"(
<add,sub,mul.lo,mul.hi,min,max>.<s16,u16> %h0, %h1, %h2;
<add,sub,mul.lo,mul.hi,min,max>.<s32,u32> %r0, %r1, %r2;
<add,sub,mul.lo,mul.hi,min,max>.<s64,u64> %x0, %x1, %x2;
<add,min,max>.<s16x2,u16x2> %r0, %r1, %r2;
<add.sat,sub.sat,min.relu,max.relu>.s32 %r0, %r1, %r2;
mad.<lo,hi>.<s32,u32> %r0, %r1, %r2, %r3;
mad.wide.<s16,u16> %r0, %h1, %h2, %r3;
mad.wide.<s32,u32> %x0, %r1, %r2, %x3;
setp.ne.u32 %p2, %r2, 0; @%p2 <div,rem>.<s32,u32> %r0, %r1, %r2;
setp.ne.u64 %p2, %x2, 0; @%p2 <div,rem>.<s64,u64> %x0, %x1, %x2;
<neg,abs>.s16 %h0, %h1;
<neg.s32,abs.s32,not.b32,popc.b32,clz.b32,brev.b32,bfind.u32,bfind.s32,bfind.shiftamt.u32> %r0, %r1;
<popc.b64,clz.b64,bfind.s64> %r0, %x1;
dp2a.<lo,hi>.<s32,u32>.<s32,u32> %r0, %r1, %r2, %r3;
dp4a.<s32,u32>.<s32,u32> %r0, %r1, %r2, %r3;
<and,or,xor>.b32 %r0, %r1, %r2;
lop3.b32 %r0, %r1, %r2, %r3, <0xEA,0x96,0x1B>;
and.b32 %r5, %r2, 127; <shl.b16,shr.u16,shr.s16> %h0, %h1, %r5;
<shl.b32,shr.u32,shr.s32> %r0, %r1, <%r2,5,32>;
<shl.b64,shr.u64,shr.s64> %x0, %x1, %r2;
shf.<l,r>.<clamp,wrap>.b32 %r0, %r1, %r2, %r3;
bfe.<u32,s32> %r0, %r1, %r2, %r3;
and.b32 %r5, %r2, 127; and.b32 %r6, %r3, 127; bfe.<u64,s64> %x0, %x1, %r5, %r6;
bfi.b32 %r0, %r1, %r2, %r3, %r4;
<bmsk.clamp.b32,bmsk.wrap.b32,szext.clamp.s32,szext.wrap.s32,szext.wrap.u32> %r0, %r1, %r2;
prmt.b32<,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16> %r0, %r1, %r2, %r3;
setp.<eq,lt,ge>.<s16,u16> %p0, %h1, %h2;
setp.<ne,le,gt>.<s32,u32> %p0, %r1, %r2;
setp.lt.<and,or,xor>.s64 %p2|%p0, %x1, %x2, !%p1;
selp.b32 %r0, %r1, %r2, %p1;
mov.b32 %r0, {%h1, %h2};
mov.b64 {%h4, %h5, %h0, %h6}, %x1;
)";

constexpr const char* kFloats = R"(
<add,sub,mul,div>.<rn,rz,rm,rp><,.ftz>.f32 %r0, %r1, %r2;
<add,mul>.rn.sat.f32 %r0, %r1, %r2;
fma.<rn,rz,rm,rp><,.ftz>.f32 %r0, %r1, %r2, %r3;
<sqrt,rcp>.<rn,rz,rp><,.ftz>.f32 %r0, %r1;
<min,max><,.ftz><,.NaN><,.xorsign.abs>.f32 %r0, %r1, %r2;
<min,max><,.NaN><,.xorsign.abs>.<f16x2,bf16x2> %r0, %r1, %r2;
<neg,abs>.<f32,ftz.f32,f16x2,bf16x2> %r0, %r1;
copysign.f32 %r0, %r1, %r2;
<add,sub,mul>.rn.<f16x2,ftz.f16x2,sat.f16x2,bf16x2> %r0, %r1, %r2;
<add,mul>.rn.<f16,bf16> %h0, %h1, %h2;
fma.rn<,.relu>.<f16x2,bf16x2> %r0, %r1, %r2, %r3;
setp.<eq,ne,lt,ge,equ,neu,ltu,geu,num,nan><,.ftz>.f32 %p0, %r1, %r2;
setp.<lt,gtu>.<f16x2,bf16x2> %p2|%p0, %r1, %r2;
set.lt.<u32.f32,f32.s32,u32.f16x2,bf16x2.bf16x2> %r0, %r1, %r2;
testp.<finite,infinite,number,notanumber,normal,subnormal>.f32 %p0, %r1;
cvt.rn.f64.s32 %x4, %r1; cvt.rn.f64.u64 %x5, %x2; <add,mul>.rn.f64 %x0, %x4, %x5;
)";

constexpr const char* kConversions = R"(
cvt<,.sat>.<s8,u8,s16,u16>.<s32,u32> %r0, %r1;
cvt.<s64,u64>.<s8,u8,s16,u16,s32,u32> %x0, %r1;
cvt<,.sat>.<s32,u32>.<s64,u64> %r0, %x1;
cvt.<rni,rzi,rmi,rpi><,.ftz>.<s32,u32,f32>.f32 %r0, %r1;
cvt.rni.<s8,u8,s16,u16>.f32 %h0, %r1;
cvt.rzi.<s64,u64>.f32 %x0, %r1;
cvt.<rn,rz,rm,rp>.f32.<s32,u32> %r0, %r1;
cvt.<rn,rz>.f32.<s64,u64> %r0, %x1;
cvt.rn.<f16,bf16>.s32 %h0, %r1;
cvt.<rn,rz,rm,rp>.<f16,bf16>.f32 %h0, %r1;
cvt.<rn,rz><,.relu><,.satfinite>.<f16x2,bf16x2>.f32 %r0, %r1, %r2;
cvt.<f32.f16,f32.bf16> %r0, %h1;
cvt.rn.<bf16.f16,f16.bf16> %h0, %h1;
cvt.<sat,ftz>.f32.f32 %r0, %r1;
cvt.rn.satfinite<,.relu>.<e4m3x2,e5m2x2>.f32 %h0, %r1, %r2;
cvt.rn.satfinite.<e4m3x2,e5m2x2>.f16x2 %h0, %r1;
cvt.rn<,.relu>.f16x2.<e4m3x2,e5m2x2> %r0, %h1;
)";

constexpr const char* kExchanges = R"(
shfl.sync.<up,down,bfly,idx>.b32 %r0|%p0, %r1, <%r2,3>, <0,31,0x181F,0x1000>, -1;
vote.sync.ballot.b32 %r0, <%p1,!%p1>, -1;
setp.ne.u32 %p2, %r1, 0; vote.sync.<all,any,uni>.pred %p0, %p2, -1;
redux.sync.<add.u32,min.u32,max.u32,min.s32,max.s32,and.b32,or.b32,xor.b32> %r0, %r1, -1;
and.b32 %r5, %t, 24; shl.b32 %r5, 255, %r5; redux.sync.max.u32 %r0, %r1, %r5;
match.any.sync.b32 %r0, %r1, -1;
and.b32 %r5, %t, <1,32>; match.all.sync.b32 %r0|%p0, %r5, -1;
elect.sync %r0|%p0, -1;
barrier.red.popc.u32 %r0, 1, %p1;
setp.ne.u32 %p2, %r1, 1; barrier.red.<and,or>.pred %p0, 2, 128, %p2;
mov.u32 %r0, %lanemask_<eq,lt,le,ge,gt>;
movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r1;
st.global.b32 [%x8], %r1; red.global.<add.u32,inc.u32,dec.u32,min.s32,max.u32,xor.b32,add.noftz.bf16x2,add.noftz.f16x2,add.f32> [%x8], %r2; ld.global.b32 %r0, [%x8];
st.global.b32 [%x8], %r1; atom.global.cas.b32 %r5, [%x8], %r2, %r3; atom.global.exch.b32 %r0, [%x8], 0;
ld.global.<s8,u8,s16> %x0, [%x9+2];
)";

constexpr const char* kApproximate = R"(
<ex2,lg2,rcp,rsqrt,sqrt>.approx<,.ftz>.f32 %r0, %r1;
div.<approx,full><,.ftz>.f32 %r0, %r1, %r2;
)";

void expand(const std::string& line, std::vector<std::string>& tests) {
  const size_t open = line.find('<');
  if (open == std::string::npos) return tests.push_back(line);
  const size_t close = line.find('>');
  const std::vector<std::string> choices = absl::StrSplit(line.substr(open + 1, close - open - 1), ',');
  for (const std::string& choice : choices) expand(line.substr(0, open) + choice + line.substr(close + 1), tests);
}

uint32_t awkwardWord(std::mt19937& random) {
  static constexpr uint32_t kWords[] = {0,          0x80000000, 1,          0xFFFFFFFF, 0x7FFFFFFF, 0x7F800000,
                                        0xFF800000, 0x7FC00000, 0x007FFFFF, 0x00800000, 0x7F7FFFFF, 0x3F800000,
                                        0xBF800000, 0x3F000000, 0x43E00000, 0x43E80000, 0x477FF000, 0x4F000000,
                                        0xCF000000, 0x3F7FFFFF, 0x80000001, 0x7F000000};
  static constexpr uint32_t kHalves[] = {0,      0x8000, 1,      0x03FF, 0x0400, 0x7BFF, 0x7C00,
                                         0xFC00, 0x7E00, 0x3C00, 0x7F80, 0xFF80, 0x7FC0, 0x007F};
  const auto bits = static_cast<uint32_t>(random());
  const auto moderate = static_cast<uint32_t>((bits & 0x807FFFFF) | (112 + random() % 32) << 23);
  switch (random() % 8) {
    case 0:
    case 1: return kWords[bits % std::size(kWords)];
    case 2: return kHalves[bits % std::size(kHalves)] << 16 | kHalves[(bits >> 16) % std::size(kHalves)];
    case 3: return bits % 70;
    case 4: return moderate;
    case 5: return moderate & ~0U << (12 + random() % 10);  // Few bits, so that roundings tie.
    case 6: return (bits & 0x87FF87FF) | 0x38003800;
    default: return bits;
  }
}

ConformanceCase caseOf(const char* lines, bool approximate = false) {
  ConformanceCase test{.approximate = approximate};
  for (const std::string& line : std::vector<std::string>(absl::StrSplit(lines, '\n', absl::SkipEmpty())))
    expand(line, test.parts);
  std::string body = R"(
    mad.wide.u32 %x9, %r0, 16, %in; mad.wide.u32 %x8, %r0, 8, %out;
    ld.global.v4.b32 {%r1, %r2, %r3, %r4}, [%x9];
    cvt.u16.u32 %h1, %r1; cvt.u16.u32 %h2, %r2; cvt.u16.u32 %h3, %r3;
    mov.b64 %x1, {%r1, %r4}; mov.b64 %x2, {%r2, %r3}; mov.b64 %x3, {%r3, %r1}; setp.lt.s32 %p1, %r4, 0;
  )";
  for (const std::string& part : test.parts) {
    absl::StrAppend(&body, "mov.b32 %r0, 0; mov.b16 %h0, 0; mov.b64 %x0, 0; mov.pred %p0, 0;\n", part, R"(
      cvt.u32.u16 %r10, %h0; or.b32 %r10, %r10, %r0; selp.b32 %r11, 1, 0, %p0; mov.b64 %x10, {%r10, %r11};
      or.b64 %x10, %x10, %x0; st.global.b64 [%x8], %x10; add.u64 %x8, %x8, )",
                    8 * kCount, ";\n");
  }
  test.run = {kernelWith(body), kThreads, kBlocks};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  Words input(4 * kCount);
  for (uint32_t& word : input) word = awkwardWord(random);
  test.input = reinterpret<uint8_t>(input);
  test.outputBytes = 8 * kCount * test.parts.size();
  return test;
}

}  // namespace

std::vector<ConformanceCase> scalarCases() {
  return {caseOf(kIntegers), caseOf(kFloats), caseOf(kConversions), caseOf(kExchanges), caseOf(kApproximate, true)};
}

}  // namespace warpsmith::sim::test
