#include "graphs/foreign_arrays.hpp"

#include <algorithm>
#include <set>

#include "arguments/array_view.hpp"

namespace coop {
namespace {

// Empty if the array names none, as when its producer makes `launch_stream` wait instead.
std::optional<CUstream> stream_of(const StreamSource& source, CUstream launch_stream) {
  if (source.library != nullptr) return source.library->current_stream(source.device);
  ArrayView view;
  KnownStream known;
  PyObject* array = source.array.get();
  try {
    read_array(array, type_info(array), {Detail::address, launch_stream, known}, view);
  } catch (const BadValue& bad) {
    fail(bad.error_class, "an array of this graph %U", bad.problem.get());
  }
  return view.stream;
}

}  // namespace

void ForeignArrays::add_source(const StreamSource& source) {
  if (std::count(sources_.begin(), sources_.end(), source) == 0) sources_.push_back(source);
}

void ForeignArrays::add_launch(const Call& call, CUgraphNode node) {
  for (const StreamSource& source : call.stream_sources) add_source(source);
  for (const WrittenTensor& each : call.written) {
    written_.emplace(std::pair(node, each.parameter), borrow(each.tensor));
    marking_library_ = call.marking_library;
    written_tuple_.reset();
  }
}

void ForeignArrays::replace_argument(const Call& call, CUgraphNode node, size_t index) {
  if (written_.erase({node, index}) != 0) written_tuple_.reset();
  add_launch(call, node);
}

void ForeignArrays::add_child(const ForeignArrays& child) {
  for (const StreamSource& source : child.sources_) add_source(source);
  for (const auto& [place, tensor] : child.written_) {
    written_.emplace(std::pair(nullptr, 0), tensor);
    marking_library_ = child.marking_library_;
    written_tuple_.reset();
  }
}

Streams ForeignArrays::streams_beside(CUstream launch_stream) const {
  Streams streams;
  // NOLINTNEXTLINE(modernize-loop-convert): another thread's set_argument() may add one.
  for (size_t i = 0; i < sources_.size(); ++i) {
    const std::optional<CUstream> stream = stream_of(StreamSource(sources_[i]), launch_stream);
    if (!stream || is_same_stream(*stream, launch_stream)) continue;
    if (std::count(streams.begin(), streams.end(), *stream) == 0) streams.push_back(*stream);
  }
  return streams;
}

void ForeignArrays::mark_written() {
  if (written_.empty()) return;
  if (!written_tuple_) {
    std::set<PyObject*> distinct;
    for (const auto& [place, tensor] : written_) distinct.insert(tensor.get());
    const std::vector<PyObject*> tensors(distinct.begin(), distinct.end());
    written_tuple_ = tuple_of(tensors.data(), tensors.size());
  }
  marking_library_->mark_written(Ref(written_tuple_));
}

}  // namespace coop
