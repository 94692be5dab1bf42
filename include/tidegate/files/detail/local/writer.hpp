// Writes a new file on a local disk, from its start to its end.
#pragma once

#include <cstdint>
#include <span>
#include <stop_token>
#include <string>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/detail/local/posix_file.hpp>
#include <tidegate/files/detail/local/temporary_file.hpp>
#include <tidegate/files/file_copier.hpp>
#include <tidegate/files/file_system.hpp>

namespace tidegate::detail {

class local_writer {
public:
    local_writer(const std::string& path, const write_options& options)
        : file_(path, options), stop_(options.stop) {}

    template <class = on_use>
    void write(std::span<const const_bytes> pieces) {
        check_usable("write");
        usable_ = false;  // a write that fails may have written a part
        size_ = write_fully(file_.descriptor(), size_, pieces, file_.destination());
        usable_ = true;
    }

    void commit() {
        check_usable("commit");
        usable_ = false;
        file_.commit();
    }

private:
    void check_usable(const char* action) const {
        throw_if_stopped(stop_);
        if (usable_) return;
        raise_about(errc::no_state, action, file_.destination(),
                    "its writer has failed or committed already");
    }

    temporary_file file_;
    std::stop_token stop_;
    std::uint64_t size_ = 0;
    bool usable_ = true;
};

}  // namespace tidegate::detail
