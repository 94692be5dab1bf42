// A function that is not a template is compiled by every file that includes it, and so is every
// template that the function calls. `on_use` makes such a function or class a template, so that
// only the files that use it pay. docs/development.md has the rule.
//
//     template <class = on_use>
//     std::vector<std::string> sorted_names(const std::set<file>& files) { ... }
#pragma once

namespace tidegate::detail {

struct on_use;

}  // namespace tidegate::detail
