// Even inside a template, the compiler instantiates at once each type that does not depend on the
// template's parameters. `deferred<T, Parameter>` is `T`, but depends on `Parameter`, so that `T`
// and the calls made with it wait until the template is used.
//
//     template <class Use = on_use>
//     class index {
//         deferred<std::map<std::string, int>, Use> numbers_;
//     };
#pragma once

#include <type_traits>

namespace tidegate::detail {

template <class T, class Parameter>
using deferred = std::conditional_t<true, T, Parameter>;

}  // namespace tidegate::detail
