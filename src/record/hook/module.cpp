#include "record/hook/module.h"

#include <algorithm>

namespace opscope::record {

void* Module::embedded(std::string_view name) const {
  const auto found = embedded_.find(name);
  return found == embedded_.end() ? nullptr : found->second;
}

void* Module::own_symbol(const char* name) const {
  void* found = embedded(name);
  return found ? found : exported(name);
}

const Module* Module::provider_of(const char* name) const {
  const auto found =
      std::ranges::find_if(scope_, [&](const Module* module) { return module->loaded() && module->own_symbol(name); });
  return found == scope_.end() ? nullptr : *found;
}

void* Module::symbol(const char* name) const {
  const Module* provider = provider_of(name);
  return provider ? provider->own_symbol(name) : nullptr;
}

bool Module::imports(std::string_view name) const {
  bool found = false;
  for_each_import([&](const char* its_name, void** /*slot*/) { found = found || name == its_name; });
  return found;
}

void Module::link(const std::vector<Module*>& modules) {
  scope_ = {this};
  for (size_t next = 0; next < scope_.size(); ++next) {
    for (const std::string& name : scope_[next]->needed()) {
      const auto found = std::ranges::find_if(modules, [&](const Module* module) { return module->is_called(name); });
      if (found != modules.end() && std::ranges::find(scope_, *found) == scope_.end()) scope_.push_back(*found);
    }
  }
}

}  // namespace opscope::record
