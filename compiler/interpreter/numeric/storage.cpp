#include "compiler/interpreter/numeric/storage.h"

#include <algorithm>

namespace warpsmith::reference {
namespace {

int64_t tilesOf(int64_t size, int64_t tile) { return (size + tile - 1) / tile; }

}  // namespace

std::vector<uint8_t> packBits(const Tensor& tensor) {
  const size_t width = tensor.format.bits;
  std::vector<uint8_t> bytes(((tensor.elements.size() * width) + 7) / 8);
  for (size_t i = 0; i < tensor.elements.size(); ++i) {
    uint64_t shifted = tensor.elements[i].bits(tensor.format) << (i * width % 8);
    for (size_t at = i * width / 8; shifted != 0; ++at, shifted >>= 8) bytes[at] |= shifted & 0xFF;
  }
  return bytes;
}

Tensor packWords(const Tensor& bytes) {
  Shape shape = bytes.shape;
  shape.back() = tilesOf(shape.back(), 4) * 4;
  const Tensor whole = concat({&bytes}, shape, shape.size() - 1);
  shape.back() /= 4;
  Tensor words({Format::Kind::Integer, 32}, shape);
  for (size_t i = 0; i < words.elements.size(); ++i) {
    const auto parts = std::span(whole.elements).subspan(4 * i, 4);
    uint32_t word = 0;
    for (size_t part = 0; part < 4; ++part) word |= parts[part].bits(bytes.format) << (8 * part);
    words.elements[i] = Number::ofInteger(static_cast<int32_t>(word), std::ranges::all_of(parts, &Number::isExact));
  }
  return words;
}

Tensor swizzle128x4(const Tensor& scales, Number padding) {
  const auto shape = std::span(scales.shape);
  const int64_t columns = shape.back();
  const int64_t rows = shape[shape.size() - 2];
  const int64_t tilesAcross = tilesOf(columns, 4);
  const int64_t groupBytes = tilesOf(rows, 128) * tilesAcross * 512;
  Tensor flat(scales.format, {elementCount(shape.first(shape.size() - 2)) * groupBytes});
  std::ranges::fill(flat.elements, padding);
  for (int64_t i = 0; i < std::ssize(scales.elements); ++i) {
    const int64_t column = i % columns;
    const int64_t row = i / columns % rows;
    const int64_t tile = (row / 128 * tilesAcross) + (column / 4);
    const int64_t inTile = (16 * (row % 32)) + (4 * (row % 128 / 32)) + (column % 4);
    flat.elements[(i / columns / rows * groupBytes) + (512 * tile) + inTile] = scales.elements[i];
  }
  return flat;
}

std::vector<float> radii(const Tensor& tensor) {
  std::vector<float> result(tensor.elements.size());
  std::ranges::transform(tensor.elements, result.begin(), [](const Number& number) {
    const double radius = number.radius();
    const auto nearest = static_cast<float>(radius);
    return nearest < radius ? std::nextafter(nearest, std::numeric_limits<float>::infinity()) : nearest;
  });
  return result;
}

}  // namespace warpsmith::reference
