// Rewrites a stored value into the bytes of another shape, by steps that a planner has worked out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/core/upgrade.hpp>

namespace tidegate::detail {

/// Reads one part of a value and writes it again. Steps refer to each other by their indices.
struct conversion_step {
    enum kind : std::uint8_t {
        number,
        add_sign,
        half_word,
        word,
        string,
        opaque,    // `pass_over` finds its end
        sequence,  // `parts` in turn, `count` times
        list,      // a count, and `parts` in turn that often
        choice,    // an index of `parts`, and that part; `places` has the new index of each
        fields,    // `parts` in turn; `places` lists the new fields, as indices of `parts`
        constant,  // reads nothing, and writes `bytes`
        upgrade,   // `parts` are indices of the upgrades to apply in turn
    };

    kind does = number;
    std::vector<std::size_t> parts{};
    std::vector<std::size_t> places{};
    std::size_t count = 1;
    std::string bytes{};
    void (*pass_over)(byte_reader&) = nullptr;
};

/// Any thread may run it.
template <class = on_use>
struct conversion {
    /// Converts the value at the start of `in`.
    void run(byte_reader& in, byte_writer& out) const {
        const std::size_t start = out.bytes().size();
        run(first, in, out, 0);
        // Only the new type can tell whether two keys of a map have become equal.
        byte_reader written(out.bytes().subspan(start), "the converted value");
        pass_over(written);
        written.expect_end();
    }

    [[nodiscard]] std::string operator()(std::string_view stored) const {
        byte_reader in(text_as_bytes(stored));
        byte_writer out;
        run(in, out);
        in.expect_end();
        return std::move(out).take();
    }

    [[gnu::cold]] void run(std::size_t index, byte_reader& in, byte_writer& out,
                           std::size_t depth) const {
        if (depth == max_depth) in.fail("a value is nested more than 4096 deep");
        const conversion_step& step = steps[index];
        switch (step.does) {
            case conversion_step::number:
                return out.put_number(in.get_number());
            case conversion_step::add_sign:
                return out.put_number(in.get_number(UINT32_MAX) << 1U);
            case conversion_step::half_word:
                return out.put_half_word(in.get_half_word());
            case conversion_step::word:
                return out.put_word(in.get_word());
            case conversion_step::string:
                return out.put_string(in.get_string());
            case conversion_step::opaque:
                return copy_opaque(step, in, out);
            case conversion_step::sequence:
                return repeat(step, step.count, in, out, depth);
            case conversion_step::list: {
                const std::size_t count = in.get_count();
                out.put_number(count);
                return repeat(step, count, in, out, depth);
            }
            case conversion_step::choice: {
                const std::uint64_t held = in.get_number(step.parts.size() - 1);
                out.put_number(step.places[held]);
                return run(step.parts[held], in, out, depth + 1);
            }
            case conversion_step::fields:
                return rearrange(step, in, out, depth);
            case conversion_step::constant:
                return out.put_encoded(step.bytes);
            case conversion_step::upgrade:
                return apply_upgrades(step.parts, in, out);
        }
    }

    std::vector<conversion_step> steps;
    std::size_t first = 0;
    std::span<const type_upgrade> upgrades;
    void (*pass_over)(byte_reader&) = nullptr;  // reads a value of the new type
    /// If not, the new type reads the stored bytes as they are.
    bool changes_bytes = false;

private:
    static constexpr std::size_t max_depth = 4096;

    static void copy_opaque(const conversion_step& step, byte_reader& in, byte_writer& out) {
        const std::string_view before = byte_reader(in).get_rest();
        step.pass_over(in);
        out.put_encoded(before.substr(0, before.size() - byte_reader(in).get_rest().size()));
    }

    void repeat(const conversion_step& step, std::size_t count, byte_reader& in, byte_writer& out,
                std::size_t depth) const {
        for (; count > 0; --count) {
            for (const std::size_t part : step.parts) run(part, in, out, depth + 1);
        }
    }

    void rearrange(const conversion_step& step, byte_reader& in, byte_writer& out,
                   std::size_t depth) const {
        byte_writer fields;
        std::vector<std::size_t> starts(step.parts.size() + 1);
        for (std::size_t index = 0; index < step.parts.size(); ++index) {
            run(step.parts[index], in, fields, depth + 1);
            starts[index + 1] = fields.bytes().size();
        }
        const std::string_view all = bytes_as_text(fields.bytes());
        for (const std::size_t field : step.places) {
            out.put_encoded(all.substr(starts[field], starts[field + 1] - starts[field]));
        }
    }

    void apply_upgrades(std::span<const std::size_t> chain, byte_reader& in,
                        byte_writer& out) const {
        if (chain.size() == 1) return upgrades[chain[0]].convert(in, out);
        byte_writer halfway;
        upgrades[chain[0]].convert(in, halfway);
        byte_reader next(halfway.bytes());
        apply_upgrades(chain.subspan(1), next, out);
    }
};

}  // namespace tidegate::detail
