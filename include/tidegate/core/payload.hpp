// A result or a future holds its value and moves it to the reader, so not every type can be that
// value.
//
//     static_assert(tidegate::payload<void> && tidegate::payload<std::unique_ptr<int>>);
//     static_assert(!tidegate::payload<int&>);  // use std::reference_wrapper<int>
#pragma once

#include <type_traits>

namespace tidegate {

/// What a result or a future can carry: `void`, or an object that can be moved.
template <class T>
concept payload = std::is_void_v<T> || (std::is_object_v<T> && std::is_move_constructible_v<T>);

}  // namespace tidegate
