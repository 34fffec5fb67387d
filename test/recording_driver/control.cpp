// What the tests use to steer the driver and to read its record.
#include "state.hpp"

std::recursive_mutex state_lock;

namespace {

bool recording = false;
std::string records;
std::string called_names;
std::string complaints;

struct {
  std::string function;
  int calls_to_spare = 0;
  CUresult result = CUDA_SUCCESS;
} planned_failure;

const char* take(std::string& text) {
  static std::string taken;
  const std::lock_guard<std::recursive_mutex> lock(state_lock);
  taken = std::move(text);
  text.clear();
  return taken.c_str();
}

}  // namespace

CUresult enter(const char* function) {
  if (recording) called_names.append(function).append(" ");
  if (planned_failure.result == CUDA_SUCCESS || planned_failure.function != function ||
      planned_failure.calls_to_spare-- > 0) {
    return CUDA_SUCCESS;
  }
  const CUresult result = planned_failure.result;
  planned_failure.result = CUDA_SUCCESS;
  return result;
}

bool is_recording() { return recording; }

void write_record(const std::string& json) {
  if (recording) records += json + "\n";
}

void complain(const std::string& complaint) {
  if (recording) complaints += complaint + "\n";
}

std::string json(const Holds& holds) {
  std::string text;
  for (const int hold : holds) text += (text.empty() ? "" : ", ") + std::to_string(hold);
  return "[" + text + "]";
}

void record_call(const char* entry, const void* stream, const void* other, const Holds& behind) {
  if (!recording) return;
  write_record(std::string("{\"entry\": \"") + entry +
               "\", \"stream\": " + std::to_string(reinterpret_cast<uintptr_t>(stream)) +
               ", \"behind\": " + json(behind) +
               ", \"object\": " + std::to_string(reinterpret_cast<uintptr_t>(other)) + "}");
}

extern "C" {

void recording_switch(int on) { recording = on != 0; }
const char* recording_take_records() { return take(records); }
const char* recording_take_calls() { return take(called_names); }
const char* recording_take_complaints() { return take(complaints); }

void recording_fail(const char* function, int result, int calls_to_spare) {
  planned_failure = {function, calls_to_spare, static_cast<CUresult>(result)};
}
}

API(cuGetErrorString, int result, const char** text) {
  static const std::map<int, const char*> texts{
      {1, "invalid argument"},
      {2, "out of memory"},
      {201, "invalid device context"},
      {400, "invalid resource handle"},
      {500, "named symbol not found"},
      {700, "an illegal memory access was encountered"},
      {701, "too many resources requested for launch"},
      {710, "device-side assert triggered"},
      {719, "unspecified launch failure"},
      {720, "too many blocks in cooperative launch"},
      {801, "operation not supported"},
      {904, "capturing stream has unjoined work"},
  };
  *text = texts.count(result) != 0 ? texts.at(result) : "refused by the recording driver";
  return CUDA_SUCCESS;
}
