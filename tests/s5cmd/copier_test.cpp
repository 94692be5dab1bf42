// The s5cmd copier: first with stand-ins that misbehave, then with the real program and MinIO.
#include <chrono>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tidegate/adapters/s3.hpp>
#include <tidegate/adapters/s5cmd.hpp>
#include <tidegate/files/conformance.hpp>

#include "s3/fixtures.hpp"
#include "s5cmd/workbench.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

using namespace tidegate;
using namespace std::chrono_literals;
using namespace std::string_literals;
using test::scoped_variable;
using test::workbench;

namespace {

/// With no file system to stream through, whatever is copied was copied by s5cmd.
copy_report run_s5cmd(const s5cmd_options& tool, std::vector<copy_request> requests,
                      copy_options options = {}, const mount_table& streamed = {}) {
    options.copiers = {s5cmd_copier(tool)};
    return copy_files(inline_executor{}, streamed, std::move(requests), std::move(options)).get();
}

/// Runs on another thread, and stops once `wait_for_start` returns.
copy_report run_and_stop(const s5cmd_options& tool, std::vector<copy_request> requests,
                         const std::function<void()>& wait_for_start) {
    std::stop_source stop;
    const std::jthread stopper([&] {
        wait_for_start();
        stop.request_stop();
    });
    return run_s5cmd(tool, std::move(requests), {.stop = stop.get_token()});
}

/// The stand-in says that it has started by writing to the pipe `ready`.
copy_report run_and_stop_fake(const workbench& bench, const s5cmd_options& tool,
                              std::vector<copy_request> requests) {
    REQUIRE(::mkfifo(bench.path("ready").c_str(), S_IRWXU) == 0);
    return run_and_stop(tool, std::move(requests),
                        [&] { std::ifstream(bench.path("ready")).get(); });
}

std::error_code cause_of(const copy_report& report) { return error_code_of(report.failure()); }

std::error_code cause_of(const copy_report& report, std::size_t index) {
    return error_code_of(report.outcomes().at(index).failure());
}

bool holds(const std::string& text, const std::string& part) {
    UNSCOPED_INFO(text);
    return text.find(part) != std::string::npos;
}

bool says(const copy_report& report, const std::string& part) {
    return holds(describe(report.failure()), part);
}

bool has_no_children() { return ::waitpid(-1, nullptr, WNOHANG) == -1 && errno == ECHILD; }

std::vector<copy_request> one_download(const workbench& bench) {
    return {{"s3://b/key", bench.path("out/file")}};
}

constexpr const char* downloads_hello = R"(each_copy 'printf hello >"$to"; report 5')";

}  // namespace

TEST_CASE("s5cmd takes downloads, uploads and copies within S3, but no local copies") {
    CHECK(s5cmd_copier::can_copy("s3://b/k", "-f"));
    CHECK(s5cmd_copier::can_copy("/a b", "s3://b/é *"));
    CHECK(s5cmd_copier::can_copy("s3://b/k", "s3://c/k k"));
    CHECK_FALSE(s5cmd_copier::can_copy("/a", "/b"));
}

TEST_CASE("s5cmd declines the names that it would misread or misreport") {
    for (const std::string& name : {"a\nb"s, "a\0b"s, "\xff"s, "\xc3"s, "a/"s, "a/b://c"s}) {
        CAPTURE(name);
        CHECK_FALSE(s5cmd_copier::can_copy("s3://b/" + name, "/f"));
        CHECK_FALSE(s5cmd_copier::can_copy("/f", "s3://b/" + name));
        CHECK_FALSE(s5cmd_copier::can_copy("/" + name, "s3://b/k"));
    }
    for (const char* other : {"s3://b", "s3://b/", "s3:///k", "s3a://b/k", ""}) {
        CHECK_FALSE(s5cmd_copier::can_copy(other, "s3://b/k"));
    }
    CHECK_FALSE(s5cmd_copier::can_copy("s3://b/a b", "s3://b/k"));
}

TEST_CASE("options that cannot work are refused") {
    const auto refusal = [](const s5cmd_options& options) {
        return test::code_thrown_by([&] { return s5cmd_copier(options); });
    };
    CHECK(refusal({.max_batch_files = 0}) == errc::invalid_argument);
    CHECK(refusal({.max_batch_bytes = 0}) == errc::invalid_argument);
    CHECK(refusal({.stall_timeout = 0ms}) == errc::invalid_argument);
    CHECK(refusal({.credentials = s5cmd_credentials{"id"}}) == errc::invalid_argument);
}

TEST_CASE("250 files go in batches of 100, 100 and 50, and a file of 2 GiB goes alone") {
    const workbench bench;
    const auto tool = bench.fake(R"(wc -l <"$script" >>"$here/batches"
        each_copy 'case $from in *large) report 2147483648 ;; *) report 1 ;; esac')");
    const std::string large = bench.write("large", "");
    std::filesystem::resize_file(large, 2ULL << 30U);
    std::vector<copy_request> requests{{large, "s3://b/large", 2ULL << 30U}};
    const std::string small = bench.write("small", "x");
    for (int i = 0; i < 250; ++i) requests.push_back({small, "s3://b/" + std::to_string(i), 1});

    run_s5cmd(tool, requests).throw_if_failed();
    CHECK(bench.read("batches") == "1\n100\n100\n50\n");
}

TEST_CASE("no process starts when there is nothing to copy") {
    const workbench bench;
    const auto tool = bench.fake(R"(: >"$here/started")");
    std::stop_source stop;
    stop.request_stop();
    CHECK_FALSE(run_s5cmd(tool, {}).failure());
    CHECK(cause_of(run_s5cmd(tool, one_download(bench), {.stop = stop.get_token()})) ==
          errc::cancelled);
    CHECK_FALSE(std::filesystem::exists(bench.path("started")));
}

TEST_CASE("arguments and names reach s5cmd as text, and credentials only in its environment") {
    const workbench bench;
    const scoped_variable stale("AWS_SESSION_TOKEN", "stale-token");
    auto tool = bench.fake(R"(printf '<%s>' "$@" >"$here/arguments"; cp "$script" "$here/commands"
        env | grep -E '^(AWS|S3)_' >"$here/variables"; each_copy 'report 1')");
    tool.extra_arguments = {"--profile", "a $b; *"};
    tool.region = "north";
    tool.credentials = {"the-id", "the-secret"};
    const std::string source = bench.write("file", "x");

    run_s5cmd(tool, {{source, "s3://b/it's $x *"}}).throw_if_failed();
    CHECK(bench.read("arguments").starts_with("<--profile><a $b; *><--json><--log><debug><run></"));
    CHECK_FALSE(holds(bench.read("arguments"), "the-secret"));
    CHECK(bench.read("commands") ==
          "cp --raw --no-clobber -- '" + source + "' 's3://b/it'\\''s $x *'\n");
    for (const char* entry :
         {"AWS_ACCESS_KEY_ID=the-id\n", "AWS_SECRET_ACCESS_KEY=the-secret\n", "AWS_REGION=north\n",
          "S3_ENDPOINT_URL=http://127.0.0.1:1\n", "AWS_EC2_METADATA_DISABLED=true\n"}) {
        CHECK(holds(bench.read("variables"), entry));
    }
    CHECK_FALSE(holds(bench.read("variables"), "stale-token"));
}

namespace {

/// No AWS settings, and a stand-in that tells how it was started and copies nothing.
struct choosing_a_store : test::clean_environment {
    choosing_a_store() {
        set("S3_ENDPOINT_URL", std::nullopt);
        tool.endpoint.clear();
    }

    [[nodiscard]] std::string outcome(const s5cmd_copier& copier) const {
        return describe(
            copy_files(inline_executor{}, mount_table{}, one_download(bench), {.copiers = {copier}})
                .get()
                .failure());
    }
    [[nodiscard]] std::string outcome() const { return outcome(s5cmd_copier(tool)); }

    workbench bench;
    s5cmd_options tool = bench.fake(R"(echo "<$S3_ENDPOINT_URL|$AWS_REGION|$AWS_CA_BUNDLE> $*"
        echo "$AWS_ACCESS_KEY_ID" >>"$here/ids")");
};

}  // namespace

TEST_CASE_METHOD(choosing_a_store, "s5cmd's store comes from the environment, or it never starts") {
    CHECK(cause_of(run_s5cmd(tool, one_download(bench))) == errc::invalid_argument);
    set("S3_ENDPOINT_URL", "http://127.0.0.1:1");
    CHECK_THAT(outcome(), Contains("<http://127.0.0.1:1|"));
    set("AWS_ENDPOINT_URL", "http://127.0.0.1:2");
    CHECK_THAT(outcome(), Contains("<http://127.0.0.1:2|"));
    set("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:3");
    CHECK_THAT(outcome(), Contains("<http://127.0.0.1:3|"));
}

TEST_CASE_METHOD(choosing_a_store, "s5cmd never starts for another store than a file system's") {
    set("AWS_REGION", "north");
    const std::string endpoint = "endpoint_url = http://127.0.0.1:2\n";
    SECTION("the default profile has an endpoint") {
        home.put(GENERATE(".aws/config", ".aws/credentials"),
                 GENERATE_COPY("[default]\n" + endpoint, "[default]\ns3 =\n  " + endpoint,
                               "\xEF\xBB\xBF[default]\r\n# [other]\r\nENDPOINT_URL=http://a\r\n"s,
                               "[default]\nservices = s\n[services s]\ns3 =\n  " + endpoint));
    }
    SECTION("the chosen profile has one") {
        set("AWS_CONFIG_FILE", home.put("config", "[profile work]\n" + endpoint));
        CHECK_THAT(outcome(), Contains("<|north|>"));
        SECTION("by a variable") { set("AWS_PROFILE", "work"); }
        SECTION("by an argument") { tool.extra_arguments = {"--profile", "work"}; }
    }
    SECTION("only s5cmd would read the variable") { set("S3_ENDPOINT_URL", "http://127.0.0.1:2"); }

    CHECK_THAT(outcome(), Contains("from an s3_file_system") && !Contains("it said"));
    tool.endpoint = "http://127.0.0.1:3";
    CHECK_THAT(outcome(), Contains("<http://127.0.0.1:3|north|>"));
}

TEST_CASE_METHOD(choosing_a_store, "a copier made from a file system uses its settings") {
    set("S3_ENDPOINT_URL", "http://127.0.0.1:1");
    home.put(".aws/config",
             "[default]\nregion = north\n"
             "[profile work]\nendpoint_url = http://127.0.0.1:2\nca_bundle = /work.pem\n");
    int asked = 0;
    const auto short_lived = [&] {
        return s3_credentials{"id-" + std::to_string(++asked), "hush", "",
                              std::chrono::system_clock::now()};
    };
    const s5cmd_copier copier(
        s3_file_system({.credentials_provider = short_lived, .profile = "work"}), tool);
    CHECK_THAT(outcome(copier), Contains("<http://127.0.0.1:2|us-east-1|/work.pem> --json"));
    CHECK_THAT(outcome(copier), Contains("it said"));
    CHECK(bench.read("ids") == "id-1\nid-2\n");

    const s3_file_system unsigned_files({.credentials = s3_credentials{}, .verify_tls = false});
    CHECK_THAT(outcome(s5cmd_copier(unsigned_files, tool)),
               Contains("<|north|> --no-verify-ssl --no-sign-request"));
    CHECK(test::code_thrown_by([&] { return s5cmd_copier(unsigned_files, {.region = "south"}); }) ==
          errc::invalid_argument);
    const s3_file_system encrypting(
        {.credentials = s3_credentials{},
         .object_headers = {{"x-amz-server-side-encryption", "aws:kms"}}});
    CHECK_THROWS_WITH(s5cmd_copier(encrypting), Contains("object_headers"));
}

TEST_CASE("s5cmd inherits no input, no descriptor and no blocked or ignored signal") {
    const workbench bench;
    const detail::descriptor leaky(::open(bench.write("leaky", "").c_str(), O_RDONLY));
    const auto tool = bench.fake(R"(ls -l /proc/self/fd >"$here/descriptors"
        exec cp /proc/self/status "$here/status")");
    sigset_t term;
    ::sigemptyset(&term);
    ::sigaddset(&term, SIGTERM);
    ::pthread_sigmask(SIG_BLOCK, &term, nullptr);
    const auto handler = std::signal(SIGHUP, SIG_IGN);
    const copy_report report = run_s5cmd(tool, one_download(bench));
    std::signal(SIGHUP, handler);
    ::pthread_sigmask(SIG_UNBLOCK, &term, nullptr);

    CHECK(says(report, "exited with status 0"));
    CHECK(holds(bench.read("descriptors"), " 0 -> /dev/null"));
    CHECK_FALSE(holds(bench.read("descriptors"), "leaky"));
    const std::string status = bench.read("status");
    CHECK(holds(status, "SigBlk:\t0000000000000000"));
    CHECK(holds(status, "0\nSigCgt:"));  // the last digit of SigIgn, which has SIGHUP
}

TEST_CASE("a missing program is named, with the way out") {
    const workbench bench;
    auto tool = bench.fake("");
    tool.path = bench.path("absent");
    const copy_report report = run_s5cmd(tool, one_download(bench));
    CHECK(cause_of(report) == errc::io_error);
    CHECK(says(report, "cannot run '" + tool.path + "': No such file or directory; install s5cmd"));
    CHECK(bench.entries_left() == 0);
}

TEST_CASE("a download counts only with a success record and a file of that size") {
    const auto [body, complaint] = GENERATE(table<std::string, std::string>({
        {"exit 0", "exited with status 0 without reporting"},
        {R"(each_copy 'printf hello >"$to"')", "exited with status 0 without reporting"},
        {R"(echo '{"error":"retryable error: SlowDown"}'; echo the cause)", "it said: the cause"},
        {R"(echo '{"error":"retryable error: SlowDown"}')", "retryable error: SlowDown"},
        {"kill -KILL $$", "was killed by signal 9"},
        {R"(printf 'rubbish\n\377\n[]\n7\n{"error":1}\n{"success":true}\n{'; exit 3)",
         "status 3 without reporting on it; it said: rubbish"},
        {R"(each_copy 'printf hello >"$to"; report \"5\"')", "without reporting"},
        {R"(each_copy 'printf hello >"$to"; report 5.5')", "without reporting"},
        {R"(each_copy 'printf hello >"$to"; report 1e99')", "without reporting"},
        {R"(each_copy 'printf hello >"$to"; report -5')", "without reporting"},
        {"each_copy 'report 0'", "did not write the 0 bytes"},
        {R"(each_copy 'printf hel >"$to"; report 5')", "did not write the 5 bytes"},
    }));
    const workbench bench;
    const copy_report report = run_s5cmd(bench.fake(body), one_download(bench));
    CHECK(cause_of(report) == errc::io_error);
    CHECK(says(report, complaint));
    CHECK(says(report, bench.path("out/file")));
    CHECK(bench.entries_left() == 0);
}

TEST_CASE("a source of another size than expected fails as changed") {
    const workbench bench;
    const auto tool = bench.fake("each_copy 'report 5'");
    const std::string source = bench.write("file", "four");
    CHECK(cause_of(run_s5cmd(tool, {{source, "s3://b/k", 5}})) == errc::source_changed);
    CHECK(cause_of(run_s5cmd(tool, {{source, "s3://b/k"}})) == errc::source_changed);
    CHECK(cause_of(run_s5cmd(bench.fake(downloads_hello),
                             {{"s3://b/k", bench.path("out/file"), 4}})) == errc::source_changed);
    CHECK(bench.entries_left() == 0);
}

TEST_CASE("a download never joins two versions of an object") {
    const workbench bench;
    SECTION("one of unknown size comes in a single request") {
        const auto tool = bench.fake(R"(cp "$script" "$here/commands"; )"s + downloads_hello);
        run_s5cmd(tool, one_download(bench)).throw_if_failed();
        CHECK(holds(bench.read("commands"), "--part-size 67108864 "));
    }
    SECTION("a large one counts only if its source is the same afterwards") {
        const bool is_replaced = GENERATE(false, true);
        bench.write("before", "1");
        bench.write("after", is_replaced ? "2" : "1");
        const auto tool = bench.fake(R"sh(if grep -q ^head "$script"; then
            printf '{"key":"s3://b/key","size":60000000,"etag":"%s"}\n' "$(cat "$here/before")"
            cp "$here/after" "$here/before"
        else each_copy 'truncate -s 60000000 "$to"; report 60000000'; fi)sh");
        const copy_report report =
            run_s5cmd(tool, {{"s3://b/key", bench.path("out/file"), 60'000'000}});
        CHECK(cause_of(report) == (is_replaced ? errc::source_changed : std::error_code()));
        CHECK(bench.entries_left() == (is_replaced ? 0 : 1));
    }
}

TEST_CASE("an error goes to its own request, with the code for its cause") {
    const auto [message, code] = GENERATE(table<std::string, errc>({
        {"NoSuchKey: gone status code: 404, request id: 1", errc::not_found},
        {"NoSuchBucket: gone status code: 404, request id: 1", errc::invalid_argument},
        {"AccessDenied: no status code: 403, request id: 1", errc::permission_denied},
        {"open f: permission denied", errc::permission_denied},
        {"object already exists", errc::already_exists},
        {"SlowDown: wait status code: 503, request id: 1", errc::io_error},
        {"read a status code: 403, b: input/output error", errc::io_error},
    }));
    const workbench bench;
    const std::string source = bench.write("a file", "x");
    const auto tool = bench.fake("each_copy 'case $to in *k?k) refuse \"" + message +
                                 "\" ;; *k) report 1 ;; esac'");
    const copy_report report = run_s5cmd(
        tool, {{source, "s3://b/unanswered"}, {source, "s3://b/k k"}, {source, "s3://b/k"}});
    CHECK(cause_of(report) == code);
    CHECK(cause_of(report, 0) == errc::io_error);
    CHECK(cause_of(report, 1) == code);
    CHECK(report.outcomes()[2].value() == 1);
}

TEST_CASE("credentials that s5cmd prints do not reach the error") {
    const std::string echo = "$AWS_ACCESS_KEY_ID $AWS_SECRET_ACCESS_KEY $AWS_SESSION_TOKEN";
    const workbench bench;
    for (const std::string& body : {"echo " + echo, "each_copy 'refuse \"" + echo + "\"'"}) {
        auto tool = bench.fake(body);
        tool.credentials = {"the-id", "the-secret", std::string(900, 't')};
        CHECK(says(run_s5cmd(tool, one_download(bench)), ": [hidden] [hidden] [hidden]"));
    }
}

TEST_CASE("a download replaces a file only if asked to, even one that appears meanwhile") {
    const workbench bench;
    const auto tool = bench.fake(R"(printf rival >"$here/out/file"; )"s + downloads_hello);
    CHECK(cause_of(run_s5cmd(tool, one_download(bench))) == errc::already_exists);
    CHECK(bench.read("out/file") == "rival");

    run_s5cmd(tool, one_download(bench), {.overwrite = true, .sync = true}).throw_if_failed();
    CHECK(bench.read("out/file") == "hello");
    CHECK(bench.entries_left() == 1);
}

TEST_CASE("a download waits in a private directory beside its destination, and obeys the umask") {
    const workbench bench;
    const auto tool = bench.fake(R"(each_copy 'stat -c %a "$here"/out/.tidegate* >"$here/mode"
        : >"$to"; chmod 644 "$to"; report 0')");
    const mode_t old_mask = ::umask(027);
    const copy_report report = run_s5cmd(tool, one_download(bench));
    ::umask(old_mask);
    report.throw_if_failed();
    CHECK(bench.read("mode") == "700\n");
    CHECK(std::filesystem::status(bench.path("out/file")).permissions() ==
          std::filesystem::perms{0640});
}

TEST_CASE("a download that replaces a file keeps that file's permissions") {
    const workbench bench;
    const std::filesystem::perms mode{GENERATE(0600U, 0755U)};
    std::filesystem::permissions(bench.write("out/file", "old"), mode);
    run_s5cmd(bench.fake(downloads_hello), one_download(bench), {.overwrite = true})
        .throw_if_failed();
    CHECK(std::filesystem::status(bench.path("out/file")).permissions() == mode);
}

TEST_CASE("a private directory that is in use is not taken for an abandoned one") {
    const workbench bench;
    const detail::s5cmd::private_directory in_use(bench.path("."));
    detail::s5cmd::private_directory::remove_abandoned(bench.path("."));
    CHECK(std::filesystem::exists(in_use.file(".")));
}

TEST_CASE("a private directory that another machine may be using stays for a day") {
    const workbench bench;
    const std::string foreign = bench.path(detail::make_temporary_name());
    const std::string users_own = bench.path("kept");
    for (const std::string& each : {foreign, users_own}) std::filesystem::create_directory(each);
    detail::s5cmd::private_directory::remove_abandoned(bench.path("."));
    CHECK(std::filesystem::exists(foreign));

    for (const std::string& each : {foreign, users_own}) {
        std::filesystem::last_write_time(each, std::filesystem::last_write_time(each) - 25h);
    }
    detail::s5cmd::private_directory::remove_abandoned(bench.path("."));
    CHECK(!std::filesystem::exists(foreign));
    CHECK(std::filesystem::exists(users_own));
}

TEST_CASE("a directory is refused as a source and as a destination") {
    const workbench bench;
    const auto tool = bench.fake(downloads_hello);
    std::filesystem::create_directories(bench.path("out/file"));
    CHECK(cause_of(run_s5cmd(tool, {{bench.path("out"), "s3://b/k"}})) == errc::invalid_argument);
    CHECK(cause_of(run_s5cmd(tool, one_download(bench), {.overwrite = true})) ==
          errc::invalid_argument);
    CHECK(std::filesystem::is_empty(bench.path("out/file")));
}

TEST_CASE("a stop sends SIGTERM, ends as soon as s5cmd does, and keeps what was finished") {
    const workbench bench;
    auto tool = bench.fake(R"(each_copy 'case $from in *done) : >"$to"; report 0 ;; esac'
        trap 'refuse "context canceled"; : >"$here/terminated"; exit 1' TERM
        sleep 600 &
        echo >"$here/ready"; wait)");
    tool.kill_grace = std::chrono::milliseconds::max();
    const copy_report report = run_and_stop_fake(
        bench, tool, {{"s3://b/done", bench.path("out/a")}, {"s3://b/slow", bench.path("out/b")}});
    CHECK(cause_of(report) == errc::cancelled);
    CHECK(report.outcomes()[0].has_value());
    CHECK(std::filesystem::exists(bench.path("terminated")));
    CHECK(bench.entries_left() == 1);
    CHECK(has_no_children());
}

TEST_CASE("an s5cmd that ignores SIGTERM is killed and reaped, and its partial files are removed") {
    const workbench bench;
    auto tool = bench.fake(R"(trap '' TERM; each_copy 'printf part >"${to}123"'
        echo >"$here/ready"; exec sleep 600)");
    tool.kill_grace = 1ms;
    CHECK(cause_of(run_and_stop_fake(bench, tool, one_download(bench))) == errc::cancelled);
    CHECK(bench.entries_left() == 0);
    CHECK(has_no_children());
}

TEST_CASE("an s5cmd that moves no data is stopped, and the error names the limit") {
    const workbench bench;
    auto tool = bench.fake(R"(trap 'each_copy "refuse canceled"; exit 1' TERM; sleep 600 & wait)");
    tool.stall_timeout = 20ms;
    const copy_report report = run_s5cmd(tool, one_download(bench));
    CHECK(cause_of(report) == errc::io_error);
    CHECK(says(report, "no data for 20 ms (s5cmd_options::stall_timeout)"));
    CHECK(bench.entries_left() == 0);
    CHECK(has_no_children());
}

TEST_CASE("a transfer may take any time while its bytes move") {
    const auto start = std::chrono::steady_clock::now();
    detail::s5cmd::stall_watch watch(2min, start);
    std::uint64_t moved = 0;
    for (auto spent = 0h; spent <= 10h; ++spent) {
        CHECK_FALSE(watch.has_stalled(moved += 2000, start + spent));
    }
    CHECK_FALSE(watch.has_stalled(moved + 8, start + 10h + 1min));
    CHECK_FALSE(watch.has_stalled(std::nullopt, start + 10h + 2min));
    CHECK(watch.has_stalled(moved + 16, start + 10h + 2min));
}

TEST_CASE("the bytes of an s5cmd behind a wrapper script count as moved") {
    const workbench bench;
    const auto tool = bench.fake(R"sh(sh -c 'head -c 1000000 /dev/zero >/dev/null
        echo $PPID >"$0/ready"; exec sleep 600' "$here"; :)sh");
    REQUIRE(::mkfifo(bench.path("ready").c_str(), S_IRWXU) == 0);
    std::optional<std::uint64_t> moved;
    (void)run_and_stop(tool, one_download(bench), [&] {
        pid_t wrapper = 0;
        std::ifstream(bench.path("ready")) >> wrapper;
        moved = detail::s5cmd::bytes_moved_by(wrapper);
    });
    CHECK(moved.value_or(0) >= 2'000'000);
}

TEST_CASE("s5cmd does not outlive a killed process, and the next run removes what was left") {
    const workbench bench;
    // It first waits until its parent_death_pipe is tied, which sets O_ASYNC.
    const auto tool = bench.fake(R"(exec 4>"$here/alive"
        until grep -q '^flags:.*20000$' /proc/$$/fdinfo/3; do :; done
        kill -KILL $PPID; sleep 20; echo survived >&4)");
    REQUIRE(::mkfifo(bench.path("alive").c_str(), S_IRWXU) == 0);
    const pid_t victim = ::fork();
    REQUIRE(victim >= 0);
    if (victim == 0) ::_exit(run_s5cmd(tool, one_download(bench)).failure() ? 1 : 0);

    CHECK(std::ifstream(bench.path("alive")).get() == std::char_traits<char>::eof());
    int status = 0;
    REQUIRE(::waitpid(victim, &status, 0) == victim);
    CHECK(WIFSIGNALED(status));

    CHECK(bench.entries_left() == 2);
    run_s5cmd(bench.fake(downloads_hello), one_download(bench)).throw_if_failed();
    CHECK(bench.entries_left() == 1);
}

namespace {

/// Stops a test that was started by hand from reaching whatever store its user has configured.
void require_private_minio() {
    const char* const endpoint = std::getenv("AWS_ENDPOINT_URL");
    REQUIRE((endpoint != nullptr && holds(endpoint, "://127.0.0.1:")));
}

mount_table disk_and_minio() {
    require_private_minio();
    return mount_table(local_file_system()).mount("s3://", s3_file_system(s3_options{}));
}

std::string in_bucket(const std::string& key) { return "s3://tidegate-test/" + key; }

}  // namespace

TEST_CASE("the real s5cmd conforms in each direction", "[.][minio]") {
    require_private_minio();
    const workbench bench;
    const auto broken_promises = [](const std::string& from, const std::string& to) {
        return check_file_copier(s5cmd_copier(s3_file_system()), disk_and_minio(), from, to);
    };
    const std::vector<std::string> none;
    CHECK(broken_promises(in_bucket("down"), bench.path("out")) == none);
    CHECK(broken_promises(bench.path("in"), in_bucket("up")) == none);
    CHECK(broken_promises(in_bucket("from"), in_bucket("to")) == none);
}

TEST_CASE("awkward names go up, across and down through s5cmd unchanged", "[.][minio]") {
    const workbench bench;
    const mount_table files = disk_and_minio();
    std::vector<std::string> names{"a b",
                                   "a+b",
                                   "end ",
                                   "t\tb",
                                   "it's",
                                   "q\"q",
                                   "b\\s",
                                   "%20",
                                   "a=b",
                                   "#h",
                                   "$x",
                                   "*",
                                   "?",
                                   "[a]",
                                   "é漢",
                                   "-n",
                                   "<&>",
                                   "c\rr",
                                   std::string(255, 'n')};
    std::vector<copy_request> up;
    std::vector<copy_request> across;
    std::vector<copy_request> down;
    for (const std::string& name : names) {
        const std::string first = in_bucket("first/" + name);
        up.push_back({bench.write("in/" + name, name), first});
        const bool crosses = name.find(' ') == std::string::npos;
        if (crosses) across.push_back({first, in_bucket("second/" + name)});
        down.push_back({crosses ? across.back().destination : first, bench.path("out/" + name)});
    }
    for (const auto& requests : {up, across, down}) run_s5cmd({}, requests).throw_if_failed();

    for (const std::string& name : names) {
        CHECK(read_file(files, in_bucket("first/" + name)) == name);
        CHECK(bench.read("out/" + name) == name);
    }
    CHECK(bench.entries_left() == std::ssize(names));
}

TEST_CASE("relative and untidy local paths work", "[.][minio]") {
    require_private_minio();
    const workbench bench;
    const auto previous = std::filesystem::current_path();
    std::filesystem::current_path(bench.path("."));
    bench.write("-r", "text");
    const copy_report up = run_s5cmd({}, {{"-r", in_bucket("relative")}});
    const copy_report down = run_s5cmd(
        {}, {{in_bucket("relative"), "-s"}, {in_bucket("relative"), ".//out/../out/./t"}});
    std::filesystem::current_path(previous);
    up.throw_if_failed();
    down.throw_if_failed();
    CHECK(bench.read("-s") == "text");
    CHECK(bench.read("out/t") == "text");
}

TEST_CASE("a name that s5cmd cannot carry is streamed", "[.][minio]") {
    const workbench bench;
    const mount_table files = disk_and_minio();
    write_file(files, in_bucket("two\nlines"), "text");
    const std::vector<copy_request> requests{{in_bucket("two\nlines"), bench.path("out/a")},
                                             {bench.write("\xff", "bytes"), in_bucket("latin")}};
    run_s5cmd(bench.fake("exit 1"), requests, {}, files).throw_if_failed();
    CHECK(bench.read("out/a") == "text");
    CHECK(read_file(files, in_bucket("latin")) == "bytes");
}

TEST_CASE("one missing source among many is the one that is blamed", "[.][minio]") {
    const workbench bench;
    write_file(disk_and_minio(), in_bucket("many/a"), "text");
    std::vector<copy_request> requests;
    for (const char* name : {"0", "1", "2", "3", "4"}) {
        requests.push_back({in_bucket("many/a"), bench.path("out/"s + name)});
    }
    requests[2].source = in_bucket("many/a b");
    const copy_report report = run_s5cmd({}, requests);
    CHECK(cause_of(report, 2) == errc::not_found);
    CHECK(says(report, "many/a b"));
    CHECK(bench.entries_left() == 4);
}

TEST_CASE("an object is replaced only if asked to, and only by the expected size", "[.][minio]") {
    const workbench bench;
    const mount_table files = disk_and_minio();
    const std::string kept = in_bucket("kept *");
    write_file(files, in_bucket("newer"), "newer");
    for (const std::string& source : {bench.write("newer", "newer"), in_bucket("newer")}) {
        write_file(files, kept, "old", {.overwrite = true});
        CHECK(cause_of(run_s5cmd({}, {{source, kept}})) == errc::already_exists);
        CHECK(cause_of(run_s5cmd({}, {{source, kept, 4}}, {.overwrite = true})) ==
              errc::source_changed);
        CHECK(read_file(files, kept) == "old");
        CHECK(run_s5cmd({}, {{source, kept}}, {.overwrite = true}).outcomes()[0].value() == 5);
        CHECK(read_file(files, kept) == "newer");
    }
}

TEST_CASE("s5cmd keeps the metadata of an object that it copies within S3", "[.][minio]") {
    require_private_minio();
    write_file(s3_file_system({.object_headers = test::some_metadata}), in_bucket("typed"), "a,b");
    run_s5cmd({}, {{in_bucket("typed"), in_bucket("typed-twin")}}).throw_if_failed();
    CHECK(test::stored_metadata(in_bucket("typed-twin")) == test::some_metadata);
}

TEST_CASE("wrong credentials are denied, and a wrong argument is explained", "[.][minio]") {
    require_private_minio();
    const workbench bench;
    const std::vector<copy_request> requests{{in_bucket("any"), bench.path("out/a")}};
    CHECK(cause_of(run_s5cmd({.credentials = s5cmd_credentials{"nobody", "wrong"}}, requests)) ==
          errc::permission_denied);
    CHECK(says(run_s5cmd({.extra_arguments = {"--bogus"}}, requests), "not defined: -bogus"));
}

TEST_CASE("the real s5cmd can be stopped, or times out, while a server keeps it waiting",
          "[.][minio]") {
    require_private_minio();
    const workbench bench;
    const detail::descriptor listener(::socket(AF_INET, SOCK_STREAM, 0));
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    socklen_t length = sizeof address;
    REQUIRE(::bind(listener.get(), reinterpret_cast<sockaddr*>(&address), length) == 0);
    REQUIRE(::getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &length) == 0);
    REQUIRE(::listen(listener.get(), 1) == 0);

    s5cmd_options tool{.endpoint = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port))};
    SECTION("a stop") {
        detail::descriptor connection;
        const copy_report report = run_and_stop(tool, one_download(bench), [&] {
            connection = detail::descriptor(::accept(listener.get(), nullptr, nullptr));
        });
        CHECK(cause_of(report) == errc::cancelled);
    }
    SECTION("the time limit") {
        tool.stall_timeout = 200ms;
        CHECK(says(run_s5cmd(tool, one_download(bench)), "stall_timeout"));
    }
    CHECK(bench.entries_left() == 0);
    CHECK(has_no_children());
}
