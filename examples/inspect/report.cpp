#include "inspect/report.hpp"

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <string_view>
#include <utility>
#include <variant>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <tidegate/core/shaped_value.hpp>

#include "support/text.hpp"

namespace inspect {
namespace {

using json = nlohmann::ordered_json;

json in_hex(std::string_view bytes) {
    const auto* first = reinterpret_cast<const unsigned char*>(bytes.data());
    return {{"hex", fmt::format("{:02x}", fmt::join(first, first + bytes.size(), ""))}};
}

json text_or_hex(std::string_view bytes) {
    return support::is_utf8(bytes) ? json(bytes) : in_hex(bytes);
}

/// Also for the text form, where it keeps control characters away from the terminal.
std::string dump(const json& value, int indent = -1) {
    return value.dump(indent, ' ', false, json::error_handler_t::replace);
}

struct to_json {
    json operator()(const tidegate::shaped_value& value) const {
        return std::visit(*this, value.held);
    }
    json operator()(std::monostate /*nothing*/) const { return nullptr; }
    json operator()(std::integral auto number) const { return number; }
    json operator()(double number) const {
        return std::isfinite(number) ? json(number) : json(fmt::format("{}", number));
    }
    json operator()(const std::string& text) const { return text_or_hex(text); }
    json operator()(const tidegate::shaped_value::list& items) const {
        json array = json::array();
        for (const auto& each : items) array.push_back((*this)(each));
        return array;
    }
    json operator()(const tidegate::shaped_value::fields& fields) const {
        json object = json::object();
        for (const auto& [name, each] : fields) object[name] = (*this)(each);
        return object;
    }
};

/// A value is shown as its bytes if only the job's own codec can read it.
json value_of(const std::string& shape, const std::string& bytes) try {
    return to_json{}(tidegate::read_by_shape(shape, bytes));
} catch (const tidegate::error& failure) {
    if (failure.code() != tidegate::errc::incompatible) throw;
    return in_hex(bytes);
}

json source_of(const tidegate::split_info& source) {
    const auto is_control = [](char each) { return static_cast<unsigned char>(each) < ' '; };
    const bool is_binary = std::ranges::any_of(source.position, is_control);
    const bool has_time =
        source.watermark != tidegate::start_of_time && source.watermark != tidegate::end_of_time;
    return {{"name", source.name},
            {"records", source.records},
            {"watermark", has_time ? json(source.watermark) : json()},
            {"ended", source.has_ended},
            {"position", is_binary ? in_hex(source.position) : text_or_hex(source.position)}};
}

json stage_of(const finding& found, std::size_t index) {
    const tidegate::stage_info& stage = found.info.stages[index];
    json shown{{"name", stage.name},
               {"kind", stage.kind},
               {"key_type", stage.key_shape},
               {"record_type", stage.record_shape},
               {"state_type", stage.state_shape}};
    if (!found.sizes) return shown;
    const tidegate::stage_size& size = found.sizes->at(index);
    shown.update({{"keys", size.keys}, {"timers", size.timers}, {"bytes", size.bytes}});
    return shown;
}

json checkpoint_of(const finding& found) {
    const tidegate::checkpoint_info& info = found.info;
    json shown{{"id", info.id},
               {"path", info.path},
               {"damage", info.damage.empty() ? json() : json(info.damage)},
               {"verified", found.sizes.has_value()},
               {"savepoint", info.is_savepoint},
               {"finished", info.is_finished},
               {"backend", info.backend},
               {"bytes", info.bytes},
               {"queued_records", info.queued_records},
               {"settings", json::object()}};
    for (const auto& [name, value] : info.settings) shown["settings"][name] = value;
    for (const char* parts : {"sources", "stages", "sinks"}) shown[parts] = json::array();
    for (const auto& each : info.sources) shown["sources"].push_back(source_of(each));
    for (std::size_t index = 0; index < info.stages.size(); ++index) {
        shown["stages"].push_back(stage_of(found, index));
    }
    for (const auto& [name, rows] : info.sinks) {
        shown["sinks"].push_back({{"name", name}, {"rows", rows}});
    }
    return shown;
}

std::string verdict_of(const finding& found) {
    if (!found.info.damage.empty()) return "DAMAGED: " + found.info.damage;
    if (found.sizes) return "verified";
    return found.info.backend == "redis" ? "state not read; name its server with --redis"
                                         : "state not read; only its job has that back end";
}

void print_parts(std::ostream& out, std::string_view role, const json& parts) {
    for (const json& part : parts) {
        out << "  " << role << ' ' << dump(part["name"]) << '\n';
        for (const auto& [name, value] : part.items()) {
            if (name == "name" || value.is_null() || value == "") continue;
            out << fmt::format("    {:<12} {}\n", name, dump(value));
        }
    }
}

void print_text(std::ostream& out, const finding& found) {
    const tidegate::checkpoint_info& info = found.info;
    out << (info.is_savepoint ? "savepoint of checkpoint " : "checkpoint ")
        << (info.id != 0 ? std::to_string(info.id) : "?") << ": " << verdict_of(found) << '\n';
    if (info.sources.empty()) return;
    out << fmt::format("  {}, {} bytes, {} queued records, back end {}\n",
                       info.is_finished ? "finished" : "not finished", info.bytes,
                       info.queued_records, dump(info.backend));
    const json shown = checkpoint_of(found);
    out << "  settings " << dump(shown["settings"]) << '\n';
    print_parts(out, "source", shown["sources"]);
    print_parts(out, "stage", shown["stages"]);
    print_parts(out, "sink", shown["sinks"]);
}

json key_of(const tidegate::stage_info& stage, const tidegate::encoded_saved_key& each) {
    json shown{{"key", value_of(stage.key_shape, each.key)}};
    if (each.state) shown["state"] = value_of(stage.state_shape, *each.state);
    json& timers = shown["timers"] = json::array();
    for (const auto& [time, tag] : each.timers) timers.push_back({{"time", time}, {"tag", tag}});
    if (each.expires) shown["expires"] = *each.expires;
    return shown;
}

std::string line_of(const json& key) {
    std::string line = dump(key["key"]) + ": ";
    line += key.contains("state") ? dump(key["state"]) : "no state";
    for (const json& timer : key["timers"]) {
        line += ", timer at " + dump(timer["time"]);
        if (timer["tag"] != 0) line += " with tag " + dump(timer["tag"]);
    }
    if (key.contains("expires")) line += ", expires at " + dump(key["expires"]);
    return line;
}

}  // namespace

void print_findings(std::ostream& out, std::span<const finding> findings, bool as_json) {
    if (!as_json) {
        for (const finding& each : findings) print_text(out, each);
        return;
    }
    json all = json::array();
    for (const finding& each : findings) all.push_back(checkpoint_of(each));
    out << dump({{"checkpoints", std::move(all)}}, 2) << '\n';
}

void print_keys(std::ostream& out, const tidegate::checkpoint_reader& reader,
                const std::string& stage, bool as_json) {
    const tidegate::stage_info& info = reader.stage(stage);
    if (as_json) {
        out << fmt::format(R"({{"checkpoint":{},"stage":{},"keys":[)", reader.info().id,
                           dump(stage));
    }
    const char* separator = "\n";
    reader.for_each_encoded(stage, [&](const tidegate::encoded_saved_key& each) {
        if (as_json) {
            out << std::exchange(separator, ",\n") << dump(key_of(info, each));
        } else {
            out << line_of(key_of(info, each)) << '\n';
        }
    });
    if (as_json) out << "\n]}\n";
}

}  // namespace inspect
