// A first-in, first-out list that links its nodes through their own `next` pointers.
#pragma once

#include <cstddef>
#include <utility>

#include <tidegate/core/detail/prefetch.hpp>

namespace tidegate::detail {

/// Allocates nothing and owns nothing: whoever pops a node is responsible for it.
template <class Node>
class intrusive_queue {
public:
    intrusive_queue() noexcept = default;
    intrusive_queue(intrusive_queue&& other) noexcept { append(other); }
    intrusive_queue& operator=(intrusive_queue&&) = delete;
    ~intrusive_queue() = default;

    [[nodiscard]] bool empty() const noexcept { return head_ == nullptr; }
    [[nodiscard]] std::size_t size() const noexcept { return size_; }

    void push(Node* node) noexcept {
        node->next = nullptr;
        link(node, node, 1);
    }

    /// Null if the queue is empty.
    [[nodiscard]] Node* pop() noexcept {
        Node* node = head_;
        if (node == nullptr) return nullptr;
        head_ = node->next;
        if (head_ == nullptr) {
            tail_ = nullptr;
        } else {
            prefetch_node(head_);
        }
        --size_;
        return node;
    }

    /// Moves all of `other` to the back.
    void append(intrusive_queue& other) noexcept {
        if (other.empty()) return;
        link(std::exchange(other.head_, nullptr), std::exchange(other.tail_, nullptr),
             std::exchange(other.size_, 0));
    }

private:
    void link(Node* first, Node* last, std::size_t count) noexcept {
        (tail_ != nullptr ? tail_->next : head_) = first;
        tail_ = last;
        size_ += count;
    }

    Node* head_ = nullptr;
    Node* tail_ = nullptr;
    std::size_t size_ = 0;
};

}  // namespace tidegate::detail
