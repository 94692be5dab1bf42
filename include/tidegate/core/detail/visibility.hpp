// Keeps process-wide state single when several shared libraries include these headers.
#pragma once

/// Marks a variable, a function with statics or an exception type that the dynamic linker must
/// merge across libraries, even those built with -fvisibility=hidden. A template is only as visible
/// as its arguments, so their types need the mark as well.
#define TIDEGATE_PROCESS_WIDE [[gnu::visibility("default")]]
