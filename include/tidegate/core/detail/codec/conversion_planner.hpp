// The rules by which a stored shape becomes a present one. docs/3-guides/change-your-types.md gives
// them to users.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/core/detail/codec/copy_planner.hpp>

namespace tidegate::detail {

struct conversion_rules {
    std::string_view part{};  // the name of the stage or sink
    std::span<const type_upgrade> upgrades{};
    std::span<const std::string> drop{};  // of which "PART.FIELD" counts here
    /// The job has had the present shape before, so this may be a program that was rolled back.
    bool is_return = false;
};

template <class = on_use>
class conversion_planner {
public:
    /// Throws `errc::incompatible` with `context`, the cause and the way out. The result keeps a
    /// view of the upgrades.
    [[gnu::cold]] static conversion<> plan(std::string_view stored, const described_type& now,
                                           const conversion_rules& rules,
                                           const std::string& context) {
        conversion_planner planner(stored, now, rules, context);
        if (!planner.stored_.is_valid() || !planner.now_.is_valid()) {
            planner.refuse("One of the two is not a shape that this release knows");
        }
        planner.made_.first = planner.convert(0, 0, false);
        return std::move(planner.made_);
    }

private:
    static constexpr std::size_t none = SIZE_MAX;
    static constexpr std::string_view roll_back =
        "The job had this shape before a newer program changed it, so this looks like a roll-back. "
        "To roll back, start from a savepoint that was made before that deploy";

    conversion_planner(std::string_view stored, const described_type& now,
                       const conversion_rules& rules, const std::string& context)
        : stored_(stored), now_(now), rules_(rules), context_(context) {
        made_.upgrades = rules.upgrades;
        made_.pass_over = now.pass_over;
    }

    [[noreturn]] void refuse(const std::string& cause) const {
        raise(errc::incompatible, context_ + ". " + cause);
    }

    [[noreturn]] void ask_for_upgrade(std::size_t from, const std::string& cause) const {
        std::string text = cause +
                           ". To convert the values, give the job a tidegate::upgrade from a type "
                           "with the shape " +
                           std::string(stored_[from].text);
        for (const type_upgrade& each : rules_.upgrades) {
            if (!each.part.empty() && each.part != rules_.part) continue;
            text += ". The upgrade from " + each.from.shape + " to " + each.to.shape +
                    " does not fit there";
        }
        refuse(text);
    }

    [[noreturn]] void refuse_change(std::size_t from, std::size_t to) const {
        ask_for_upgrade(from, "No rule turns " + std::string(stored_[from].text) + " into " +
                                  std::string(now_[to].text) +
                                  (field_.empty() ? "" : " in the field ") + std::string(field_));
    }

    /// Returns the index of the step. `is_key` holds inside the key of a set or a map.
    [[gnu::cold]] std::size_t convert(std::size_t from, std::size_t to, bool is_key) {
        if (from == none) return copy_planner<>::nothing;
        if (stored_.is_same(from, now_, to)) return copy_now_.plan(to);
        from = stored_.resolved(from);
        const std::size_t task = (from * now_.size() + to) * 2 + (is_key ? 1 : 0);
        for (std::size_t index = 0; index < planned_.size(); index += 2) {
            if (planned_[index] == task) return planned_[index + 1];
        }
        const std::size_t number = made_.steps.size();
        made_.steps.push_back({});
        planned_.push_back(task);
        planned_.push_back(number);
        conversion_step step{conversion_step::upgrade, upgrades_for(from, to)};
        made_.changes_bytes = made_.changes_bytes || !step.parts.empty();
        if (step.parts.empty()) step = by_rule(from, to, is_key);
        made_.steps[number] = std::move(step);
        return number;
    }

    [[gnu::cold]] conversion_step by_rule(std::size_t from, std::size_t declared, bool is_key) {
        const std::size_t to = now_.resolved(declared);
        const auto& old = stored_[from];
        const auto& now = now_[to];
        if (old.word == "opaque" && to != declared && now_[declared].word == "codec") {
            return {conversion_step::sequence, {copy_now_.plan(to)}};
        }
        const unsigned bits = bits_of_integer(old.word);
        if (bits != 0 && bits < bits_of_integer(now.word)) {
            // Only an upgrade can have narrowed it, and that may have changed what it means.
            if (rules_.is_return) ask_for_upgrade(from, std::string(roll_back));
            if (old.word[0] == now.word[0]) return {conversion_step::number};
            if (now.word[0] == 'u') refuse_change(from, to);
            made_.changes_bytes = true;
            return {conversion_step::add_sign};
        }
        if (old.word != now.word || old.parts.empty() || now.parts.empty()) refuse_change(from, to);
        if (old.word == "variant") return alternatives(from, to, is_key);
        if (old.word == "{" && !stored_[old.parts[0]].name.empty()) return fields(from, to, is_key);
        if (old.parts.size() != now.parts.size()) refuse_change(from, to);

        // A length, a period and a clock must stay as they are.
        const std::size_t fixed = old.word == "time_point" ? 0 : 1;
        if ((old.word == "array" || old.word == "duration" || fixed == 0) &&
            stored_[old.parts[fixed]].text != now_[now.parts[fixed]].text) {
            refuse_change(from, to);
        }
        conversion_step step = outline_of(stored_, from);
        const conversion_step present = outline_of(now_, to);
        for (std::size_t index = 0; index < step.parts.size(); ++index) {
            const bool opens_key = index == 0 && (old.word == "set" || old.word == "map");
            step.parts[index] =
                convert(step.parts[index], present.parts[index], is_key || opens_key);
        }
        return step;
    }

    // The user's upgrades.

    /// The shortest chain of upgrades, or none. The search goes back from the present type.
    [[gnu::cold]] std::vector<std::size_t> upgrades_for(std::size_t from, std::size_t to) const {
        const std::size_t count = rules_.upgrades.size();
        std::vector<std::size_t> next(count, none);  // `count` for one that gives the present type
        for (std::vector<std::size_t> layer{count}; !layer.empty();) {
            std::vector<std::size_t> earlier;
            for (const std::size_t later : layer) {
                for (std::size_t each = 0; each < count; ++each) {
                    if (next[each] != none || !leads_to(each, later, to)) continue;
                    next[each] = later;
                    earlier.push_back(each);
                }
            }
            std::vector<std::size_t> chain;
            for (std::size_t at = choose(earlier, from); at < count; at = next[at]) {
                chain.push_back(at);
            }
            if (!chain.empty()) return chain;
            layer = std::move(earlier);
        }
        return {};
    }

    [[nodiscard]] bool leads_to(std::size_t index, std::size_t later, std::size_t to) const {
        const type_upgrade& one = rules_.upgrades[index];
        if (!one.part.empty() && one.part != rules_.part) return false;
        const shape_tree<> gives(one.to);
        if (later == rules_.upgrades.size()) return gives.is_type_of(now_, to);
        return gives.is_type_of(shape_tree<>(rules_.upgrades[later].from), 0);
    }

    [[nodiscard]] std::size_t choose(const std::vector<std::size_t>& among,
                                     std::size_t from) const {
        std::size_t chosen = none;
        for (const bool has_name : {true, false}) {
            for (const std::size_t each : among) {
                const type_upgrade& one = rules_.upgrades[each];
                if (one.part.empty() == has_name ||
                    !stored_.is_same(from, shape_tree<>(one.from.shape), 0)) {
                    continue;
                }
                if (chosen != none) {
                    refuse("Two upgrades start from " + one.from.shape +
                           "; remove one, or give each the name of its stage or sink");
                }
                chosen = each;
            }
            if (chosen != none) break;
        }
        return chosen;
    }

    // Variants.

    /// Alternatives have no names, so either they keep their places or they keep their shapes.
    [[gnu::cold]] conversion_step alternatives(std::size_t from, std::size_t to, bool is_key) {
        const std::vector<std::size_t>& old = stored_[from].parts;
        const std::vector<std::size_t>& now = now_[to].parts;
        conversion_step step{conversion_step::choice, old, places_by_shape(old, now)};
        if (step.places.empty() && old.size() != now.size()) {
            ask_for_upgrade(from,
                            "A variant has lost alternatives, or has both gained and changed some");
        }
        if (step.places.empty()) step.places = outline_of(stored_, from).places;
        for (std::size_t index = 0; index < old.size(); ++index) {
            made_.changes_bytes = made_.changes_bytes || step.places[index] != index;
            step.parts[index] = convert(old[index], now[step.places[index]], is_key);
        }
        return step;
    }

    /// Empty unless each old alternative has stayed, or has just one place that it can have gone
    /// to.
    [[nodiscard]] std::vector<std::size_t> places_by_shape(
        const std::vector<std::size_t>& old, const std::vector<std::size_t>& now) const {
        std::vector<std::size_t> places;
        std::vector<std::size_t> uses(now.size());
        for (const std::size_t each : old) {
            std::size_t place = places.size();
            if (place >= now.size() || !stored_.is_same(each, now_, now[place])) {
                std::size_t found = 0;
                for (std::size_t other = 0; other < now.size(); ++other) {
                    if (!stored_.is_same(each, now_, now[other])) continue;
                    place = other;
                    ++found;
                }
                if (found != 1) return {};
            }
            if (++uses[place] > 1) return {};
            places.push_back(place);
        }
        return places;
    }

    // Structs with names.

    static std::size_t find_field(const shape_tree<>& shape, std::size_t in,
                                  std::string_view name) {
        for (std::size_t index = 0; index < shape[in].parts.size(); ++index) {
            if (shape[shape[in].parts[index]].name == name) return index;
        }
        return none;
    }

    [[gnu::cold]] conversion_step fields(std::size_t from, std::size_t to, bool is_key) {
        if (now_[now_[to].parts[0]].name.empty()) refuse_change(from, to);
        conversion_step step{conversion_step::fields};
        const std::string_view outer_field = field_;
        for (const std::size_t field : stored_[from].parts) {
            field_ = stored_[field].name;
            const std::size_t kept = find_field(now_, to, field_);
            step.parts.push_back(kept != none ? convert(field, now_[to].parts[kept], is_key)
                                              : removed(from, field, to, is_key));
        }
        field_ = outer_field;
        for (const std::size_t field : now_[to].parts) {
            std::size_t place = find_field(stored_, from, now_[field].name);
            if (place == none) {
                place = step.parts.size();
                step.parts.push_back(added(from, to, field));
            }
            made_.changes_bytes = made_.changes_bytes || place != step.places.size();
            step.places.push_back(place);
        }
        return step;
    }

    [[nodiscard]] std::string name_to_drop(std::string_view field) const {
        return std::string(rules_.part).append(".").append(field);
    }

    [[nodiscard]] bool is_dropped(std::string_view field) const {
        for (const std::string& each : rules_.drop) {
            if (each == name_to_drop(field)) return true;
        }
        return false;
    }

    /// For a field whose stored values would be lost.
    [[noreturn]] void refuse_loss(std::size_t from, std::string_view field,
                                  const std::string& cause) const {
        ask_for_upgrade(from, cause + ". To go on without the values of " + std::string(field) +
                                  ", add \"" + name_to_drop(field) + "\" to the option `drop`");
    }

    void check_is_no_return(std::size_t from, std::string_view field) const {
        if (rules_.is_return && !is_dropped(field))
            refuse_loss(from, field, std::string(roll_back));
    }

    /// One bit for each of text, flags and numbers that the part may hold.
    static unsigned contents_of(const shape_tree<>& shape, std::size_t part) {
        unsigned contents = 0;
        for (std::size_t index = part; index < shape[part].end; ++index) {
            const std::string_view word = shape[index].word;
            if (word == "outer" || shape.is_opaque(index)) return 7;
            if (word == "string") contents |= 1U;
            if (numbers_in(word) != 0 || word.starts_with("float")) {
                contents |= word == "bool" ? 2U : 4U;
            }
        }
        return contents;
    }

    void check_is_not_renamed(std::size_t from, std::size_t field, std::size_t to) const {
        const std::string name(stored_[field].name);
        bool keeps_any = false;
        for (const std::size_t other : now_[to].parts) {
            if (find_field(stored_, from, now_[other].name) != none) {
                keeps_any = true;
            } else if ((contents_of(stored_, field) & contents_of(now_, other)) != 0) {
                refuse_loss(from, name,
                            "The field " + name + " is gone and " + std::string(now_[other].name) +
                                " is new, which may be a renaming. To rename a member, keep its "
                                "stored name with tidegate::named_fields");
            }
        }
        if (!keeps_any) refuse_loss(from, name, "A struct has kept none of its fields");
    }

    [[gnu::cold]] std::size_t removed(std::size_t from, std::size_t field, std::size_t to,
                                      bool is_key) {
        const std::string name(stored_[field].name);
        if (is_key) {
            ask_for_upgrade(from, "Without the field " + name +
                                      ", two keys of a set or a map may become equal");
        }
        check_is_no_return(from, name);
        if (!is_dropped(name)) check_is_not_renamed(from, field, to);
        const std::size_t step = copy_stored_.plan(field);
        if (copy_stored_.has_failed) {
            ask_for_upgrade(from, "Only its own codec can read past the field " + name);
        }
        made_.changes_bytes = true;
        return step;
    }

    /// The step that writes what the field has in a struct made with `{}`.
    [[gnu::cold]] std::size_t added(std::size_t from, std::size_t to, std::size_t field) {
        check_is_no_return(from, now_[field].name);
        made_.changes_bytes = true;
        byte_writer whole;
        now_.note(to).put_default(whole);
        byte_reader in(whole.bytes());
        byte_writer value;
        for (const std::size_t each : now_[to].parts) {
            value.clear();
            made_.run(copy_now_.plan(each), in, value, 0);
            if (each == field) break;
        }
        made_.steps.push_back(
            {.does = conversion_step::constant, .bytes = std::move(value).take()});
        return made_.steps.size() - 1;
    }

    const shape_tree<> stored_;
    const shape_tree<> now_;
    const conversion_rules& rules_;
    const std::string& context_;
    conversion<> made_;
    copy_planner<> copy_stored_{stored_, made_.steps};
    copy_planner<> copy_now_{now_, made_.steps};
    std::vector<std::size_t> planned_;  // each task of `convert`, and then its step
    std::string_view field_;            // the innermost that is being planned
};

}  // namespace tidegate::detail
