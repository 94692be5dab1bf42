// Code that takes any executor would have to be a template. An `any_executor` hides the type, so
// that the executor can be chosen at run time.
//
//     tidegate::any_executor place = pool.get_executor();
//     if (is_test) place = tidegate::inline_executor{};
//     place.execute([] { log("running"); });
#pragma once

#include <concepts>
#include <memory>
#include <utility>

#include <tidegate/executor/concepts.hpp>
#include <tidegate/executor/task.hpp>

namespace tidegate {

/// Holds any `executor`, and is one. A copy costs an atomic count and a post a virtual call, which
/// is nothing beside I/O, so the parts that store files take this and need not be templates.
class any_executor {
public:
    // Asking here whether `Executor` can be copied would be circular for one made from this class.
    template <class Executor>
        requires(!std::same_as<Executor, any_executor> && accepts_tasks<Executor>)
    any_executor(Executor place) {
        if constexpr (detail::check_not_asio<Executor>()) {
            held_ = std::make_shared<const model<Executor>>(std::move(place));
        }
    }

    void execute(task work) const { held_->execute(std::move(work)); }

private:
    struct interface {
        virtual ~interface() = default;
        virtual void execute(task work) const = 0;
    };

    template <executor Executor>
    struct model final : interface {
        explicit model(Executor&& from) : place(std::move(from)) {}

        // Through a copy, because the task may run and free this object before the call returns.
        void execute(task work) const override { Executor(place).execute(std::move(work)); }

        Executor place;
    };

    std::shared_ptr<const interface> held_;
};

}  // namespace tidegate
