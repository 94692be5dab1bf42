// The simulated machine, on Relacy.
#include "machine.hpp"

#include <cstring>
#include <sstream>
#include <unordered_map>
#include <utility>
#include <vector>

#include <malloc.h>

#include "relacy_parts.hpp"
#include "shadow_memory.hpp"
#include "thread_locals.hpp"

namespace model {

struct thread_record {
    rl::dyn_thread handle;
    void (*body)(void*) = nullptr;
    void* argument = nullptr;
    thread_locals locals;
    std::vector<std::pair<void (*)(void*), void*>> destructors;
};

namespace {

using shadow_type = shadow_memory<rl::var_data_impl<max_threads>>;
using status = shadow_type::status;

struct step {
    rl::thread_id_t thread;
    site where;
    std::uint64_t value;
};

/// What lasts for one schedule.
struct run_state {
    std::unordered_map<const void*, atomic_history> atomics;
    std::unordered_map<const void*, rl::mutex> mutexes;
    std::unordered_map<const void*, rl::condvar_data_impl<max_threads>> conditions;
    std::array<thread_record, max_threads> threads;  // in the order that they were started
    std::array<thread_record*, max_threads> on_fiber{};
    thread_record* copied_in = nullptr;
    std::size_t started = 0;
    std::vector<void*> freed;  // held back, so that no address is used twice
    std::vector<step> steps;
    int alive = 0;
};

program current_program = nullptr;
order_filter current_filter = nullptr;
run_state* run = nullptr;
std::string cause;
shadow_type shadow;
bool watching = false;  // whether it is the program that runs, and not the machine

/// Spans each call from the program into the machine, during which other threads may run.
class machine_call {
public:
    machine_call() noexcept : was_watching_(std::exchange(watching, false)) {}
    machine_call(const machine_call&) = delete;
    machine_call& operator=(const machine_call&) = delete;
    ~machine_call() { return_to_program(was_watching_); }

    static void return_to_program(bool watch) {
        thread_record* mine = run->on_fiber[static_cast<std::size_t>(running().index_)];
        if (thread_record* before = std::exchange(run->copied_in, mine); before != mine) {
            if (before != nullptr) before->locals.copy_out();
            mine->locals.copy_in();
        }
        watching = watch;
    }

private:
    bool was_watching_;
};

void fail(const char* what, const void* code = nullptr) {
    watching = false;
    std::ostringstream text;
    text << what << " on thread " << running().index_;
    if (code != nullptr) text << ", in the code at " << code;
    cause = text.str();
    rl::ctx().fail_test(what, rl::test_result_user_assert_failed, RL_INFO);
}

void check_access(const void* pointer, bool is_write, const void* code = nullptr) {
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    if (thread_locals::contain(address)) return;
    auto& granule = shadow.granule_of(address);
    if (granule.state == status::freed) fail("use after free", code);
    if (granule.state == status::exempt) return;
    auto& history = shadow.history_of(granule, address);
    if (!(is_write ? history.store(running()) : history.load(running()))) fail("data race", code);
}

void mark_as(status state, void* block, std::size_t size) {
    shadow.mark(block, size, state, [state](auto& history) {
        if (state == status::freed && !history.store(running())) fail("a free races an access");
    });
}

/// Lets other threads go first, then does `operation(history, order)` and returns its result.
std::uint64_t step_on(word target, std::memory_order order, const site& where, auto operation) {
    const machine_call call;
    rl::ctx().sched();
    check_access(target.address, false);
    std::uint64_t value = 0;
    std::memcpy(&value, target.address, target.size);
    atomic_history& history = run->atomics.try_emplace(target.address, value).first->second;
    const std::uint64_t result = operation(history, current_filter(where, order));
    value = history.latest();
    std::memcpy(target.address, &value, target.size);
    run->steps.push_back({running().index_, where, result});
    return result;
}

auto& condition_at(const void* address) {
    check_access(address, false);
    return run->conditions.try_emplace(address, true).first->second;
}

rl::mutex& mutex_at(const void* address) {
    check_access(address, false);
    return run->mutexes[address];
}

void* run_thread(void* record) {
    auto& self = *static_cast<thread_record*>(record);
    run->on_fiber[static_cast<std::size_t>(running().index_)] = &self;
    self.locals.reset();
    machine_call::return_to_program(true);
    self.body(self.argument);
    for (; !self.destructors.empty(); self.destructors.pop_back()) {
        self.destructors.back().first(self.destructors.back().second);
    }
    watching = false;
    return nullptr;
}

struct schedule : rl::test_suite<schedule, 1> {
    static constexpr rl::thread_id_t dynamic_thread_count = max_threads - 1;

    void thread(int /*index*/) {
        run = &state;
        shadow.begin_run();
        thread_record& first = state.threads[state.started++];
        first.body = [](void* /*unused*/) { current_program(); };
        run_thread(&first);
    }

    void after() const {
        if (state.alive != 0) fail("a parcel was not destroyed exactly once");
        for (void* block : state.freed) std::free(block);
    }

    run_state state;
};

/// Relacy replaces operator new and operator delete, and sends them here.
class context final : public rl::context_impl<schedule, burst_scheduler> {
public:
    using context_impl::context_impl;

private:
    void* alloc(std::size_t size) override {
        void* block = std::malloc(size);
        if (watching) mark_as(status::watched, block, size);
        return block;
    }

    void free(void* block) override {
        if (!watching || block == nullptr) return std::free(block);
        const machine_call call;
        check_access(block, true);
        mark_as(status::freed, block, malloc_usable_size(block));
        run->freed.push_back(block);
    }

    using context_impl::alloc;
    using context_impl::free;
};

// They are inline, and the other files need them too.
[[gnu::used]] void* (*const relacy_new)(std::size_t) = &::operator new;
[[gnu::used]] void (*const relacy_delete)(void*) noexcept = &::operator delete;

std::string describe_last_steps() {
    constexpr std::size_t most = 80;
    std::ostringstream text;
    for (const step& each : std::span(run->steps).last(std::min(most, run->steps.size()))) {
        text << "  thread " << each.thread << ": " << each.where.operation << ' ' << each.value
             << "  " << each.where.file << ':' << each.where.line << '\n';
    }
    return text.str();
}

}  // namespace

failure explore(program body, std::uint64_t first, std::uint64_t count, order_filter filter) {
    current_program = body;
    current_filter = filter;
    std::ostringstream chatter;
    rl::test_params params;
    params.output_stream = params.progress_stream = &chatter;
    params.iteration_count = first + count - 1;
    params.execution_depth_limit = 50'000;
    burst_scheduler::shared_context_t shared;
    std::istringstream start(std::to_string(first));
    const rl::test_result_e result = context(params, shared).simulate(chatter, start, false);
    if (result == rl::test_result_success) return {};
    if (cause.empty()) cause = rl::test_result_str(result);
    return {cause + " (schedule " + std::to_string(params.stop_iteration) + ")",
            describe_last_steps()};
}

std::uint64_t load(word from, std::memory_order order, const site& where) {
    return step_on(from, order, where, [](auto& history, auto used) { return history.load(used); });
}

void store(word to, std::uint64_t value, std::memory_order order, const site& where) {
    step_on(to, order, where, [value](atomic_history& history, std::memory_order used) {
        history.store(value, used);
        return value;
    });
}

std::uint64_t modify(word in, update how, std::uint64_t operand, std::memory_order order,
                     const site& where) {
    return step_on(in, order, where, [&](atomic_history& history, std::memory_order used) {
        const std::uint64_t old = history.latest();
        const std::array next{operand, old + operand, old & operand, old | operand};
        const std::uint64_t mask = UINT64_MAX >> (64 - 8 * in.size);
        history.replace(next[static_cast<std::size_t>(how)] & mask, used);
        return old;
    });
}

std::uint64_t compare_exchange(word in, std::uint64_t expected, std::uint64_t desired,
                               std::memory_order order, const site& where) {
    return step_on(in, order, where, [&](atomic_history& history, std::memory_order used) {
        return history.compare_exchange(expected, desired, used);
    });
}

void renew(const void* address) {
    const machine_call call;
    run->atomics.erase(address);
    run->mutexes.erase(address);
    run->conditions.erase(address);
}

void lock(const void* mutex) {
    const machine_call call;
    mutex_at(mutex).lock(RL_INFO);
}

void unlock(const void* mutex) {
    const machine_call call;
    mutex_at(mutex).unlock(RL_INFO);
}

void wait(const void* condition, bool is_timed, void (*set_locked)(void*, bool), void* guard) {
    struct program_lock {
        void lock(rl::debug_info_param /*where*/) const { set(true); }
        void unlock(rl::debug_info_param /*where*/) const { set(false); }
        void set(bool locked) const {
            machine_call::return_to_program(true);
            set_locked(guard, locked);
            watching = false;
        }

        void (*set_locked)(void*, bool);
        void* guard;
    } held{set_locked, guard};
    const machine_call call;
    rl::condvar_data& waiters = condition_at(condition);
    waiters.wait(rl::mutex_wrapper_impl<program_lock>(held), is_timed, RL_INFO);
}

void notify(const void* condition, bool all) {
    const machine_call call;
    rl::condvar_data& waiters = condition_at(condition);
    all ? waiters.notify_all(RL_INFO) : waiters.notify_one(RL_INFO);
}

thread_record* start_thread(void (*body)(void*), void* argument) {
    const machine_call call;
    thread_record& next = run->threads.at(run->started++);
    next.body = body;
    next.argument = argument;
    next.handle.start(&run_thread, &next);
    return &next;
}

void join(thread_record* thread) {
    const machine_call call;
    thread->handle.join();
}

void at_thread_exit(void (*destroy)(void*), void* object) {
    const machine_call call;
    run->copied_in->destructors.emplace_back(destroy, object);
}

const void* this_thread() noexcept { return run->copied_in; }

void yield() {
    const machine_call call;
    rl::ctx().yield(1, RL_INFO);
}

void access(const void* address, bool is_write, const void* code) {
    if (!watching) return;
    watching = false;
    check_access(address, is_write, code);
    watching = true;
}

void exempt(void* address, std::size_t size) {
    if (watching) mark_as(status::exempt, address, size);
}

void set_watching(bool is_on) noexcept { watching = is_on; }

void count_alive(int change) noexcept { run->alive += change; }

void expect(bool holds, const site& where) {
    if (holds) return;
    const machine_call call;
    run->steps.push_back({running().index_, where, 0});
    fail("an expectation failed");
}

}  // namespace model
