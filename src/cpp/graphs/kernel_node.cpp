#include "graphs/kernel_node.hpp"

#include <algorithm>

#include "arguments/argument_types.hpp"
#include "arguments/packing.hpp"
#include "arguments/placement.hpp"

namespace coop {
namespace {

Ref pin(const Call& call, PyObject* value) {
  if (is_number(type_info(value).kind)) return {};
  Ref others = call.owners;
  append_to(others, call.held ? call.held.get() : Py_None);
  return call_hook(hooks.pin_argument, "(OO)", value, others.get());
}

}  // namespace

KernelNode::KernelNode(CUgraphNode node, PyObject* function, PyObject* format)
    : node_(node),
      function_(borrow(function)),
      kernel_(function),
      bytes_(kernel_->parameter_bytes),
      held_(kernel_->parameters.size()) {
  // The kernel's own types come first. Several values of a format may make up one parameter.
  if (format != Py_None && !kernel_->signature) format_ = parse_format(format);
  if (format_ && format_->values.size() != held_.size()) format_.reset();

  COOP_CHECKED(cuGraphKernelNodeGetParams_v1, node, &launch_);
  void** recorded = launch_.kernelParams;
  if (!kernel_->layout_known || (recorded == nullptr && (kernel_->grid || !held_.empty()))) {
    fail(hooks.UnsupportedError, "the driver does not tell the arguments of \"%U\"",
         kernel_->name.get());
  }
  if (kernel_->grid) {
    std::memcpy(&grid_, *recorded++, sizeof grid_);
    pointers_.push_back(&grid_);
  }
  for (const Span& parameter : kernel_->parameters) {
    pointers_.push_back(std::memcpy(&bytes_[parameter.offset], *recorded++, parameter.size));
  }
  launch_.kernelParams = pointers_.data();
  launch_.extra = nullptr;
}

void KernelNode::add_earlier_node(CUgraphNode node) {
  const KernelNode other(node, function_.get(), Py_None);
  earlier_nodes_.push_back({node, other.launch_.gridDimY, other.grid_.first_problem});
}

template <class Set>
CUresult KernelNode::set_each_node(Set set) {
  CUresult result = set(node_, &launch_);
  for (EarlierNode& earlier : earlier_nodes_) {
    if (result != CUDA_SUCCESS) break;
    const auto exchange = [&] {
      std::swap(launch_.gridDimY, earlier.rows);
      std::swap(grid_.first_problem, earlier.first_problem);
    };
    exchange();
    result = set(earlier.node, &launch_);
    exchange();
  }
  return result;
}

void KernelNode::set_argument(Executable& executable, PyObject* recording, WideInt index,
                              PyObject* value) {
  if (index < 0 || index >= held_.size()) {
    fail(PyExc_IndexError, "\"%U\" takes %zu arguments, which count from 0%s", kernel_->name.get(),
         held_.size(), kernel_->advice_on_surplus());
  }
  executable.require_usable();
  const unsigned version = executable.version();
  const auto position = static_cast<size_t>(index);
  const boost::container::small_vector<PyObject*, 64> arguments(position + 1, value);
  Call call(function_.get());
  call.arguments = arguments.data();
  call.argument_count = held_.size();
  call.prepared = static_cast<bool>(format_);
  call.is_for_one_argument = true;
  call.recording = borrow(recording);

  PackedValues packed;
  if (format_) {
    pack_one_prepared(call, *format_, position, packed);
  } else {
    pack_one_direct(call, position, packed);
  }
  if (call.handlers)
    call.refuse_in_capture(text("%S(...)", type_name(value).get()), "Use device arrays.");
  const Span& parameter = kernel_->parameters[position];
  boost::container::small_vector<char, 64> bytes(parameter.size);
  place_one(call, packed, position, bytes.data());
  const Ref memory = pin(call, value);

  // The conversion may have run Python code, and with it another thread's update().
  if (executable.version() != version)
    fail(hooks.LogicError, "the graph was updated during set_argument()");
  const auto exchange = [&] {
    std::swap_ranges(bytes.begin(), bytes.end(), &bytes_[parameter.offset]);
  };
  exchange();
  const auto set_in_executable = [&](CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v1* launch) {
    return driver.cuGraphExecKernelNodeSetParams_v1(executable.handle(), node, launch);
  };
  const CUresult result = set_each_node(set_in_executable);
  if (result != CUDA_SUCCESS) {
    exchange();
    if (!earlier_nodes_.empty()) set_each_node(set_in_executable);
    fail_in_driver("cuGraphExecKernelNodeSetParams", result);
  }
  executable.foreign_arrays()->replace_argument(call, node_, position);
  if (!held_[position]) {
    held_[position] = memory;
    return;
  }
  Deferred replaced = executable.after_launches(held_[position], false);
  held_[position] = memory;
  release_when_unused(std::move(replaced));
}

void KernelNode::write_to_graph() {
  check("cuGraphKernelNodeSetParams", set_each_node(driver.cuGraphKernelNodeSetParams_v1));
}

const Workspace* KernelNode::workspace() const {
  if (!kernel_->grid) return nullptr;
  if (const Workspace* found = workspace_behind(grid_)) return found;
  fail(hooks.LogicError, "the workspace of \"%U\" has gone", kernel_->name.get());
}

void KernelNode::use_workspace(Workspace& workspace) {
  workspace.supply(grid_);
  write_to_graph();
}

}  // namespace coop
