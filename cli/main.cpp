// The dunnock command: its options, and its exit status.
#include <CLI/CLI.hpp>
#include <charconv>
#include <clocale>
#include <cmath>
#include <cstdio>
#include <cstring>

#include "commands/commands.hpp"
#include "dunnock/extend.hpp"
#include "dunnock/spelling.hpp"
#include "files.hpp"
#include "help.hpp"
#include "terminal.hpp"

namespace dunnock::cli {
namespace {

enum ExitStatus : uint8_t { kDone = 0, kFailed = 1, kWrongUsage = 2 };

using Words = std::vector<std::string>;

/// Empty unless all of `word` is a finite number.
template <class T>
std::optional<T> parse_number(std::string_view word) {
  T number{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  const bool whole = error == std::errc() && end == word.data() + word.size();
  return whole && std::isfinite(static_cast<double>(number)) ? std::optional(number) : std::nullopt;
}

/// An option that takes one number, of at least `least`.
template <class T, class Target>
CLI::Option* add_number(CLI::App& app, const std::string& name, Target& target, T least, const std::string& help) {
  const auto store = [&target, name, least](const std::string& word) {
    const std::optional<T> number = parse_number<T>(word);
    const char* kind = std::is_integral_v<T> ? "whole number" : "number";
    if (!number || *number < least)
      throw CLI::ValidationError(name, text("'{}' is not a {} of {} or more", word, kind, least));
    target = *number;  // NOLINT(bugprone-optional-value-conversion): only some targets are optional
  };
  return app.add_option_function<std::string>(name, store, help)->type_name("N");
}

/// An option that may be repeated, with one word each time.
template <class Store>
CLI::Option* add_each(CLI::App& app, const std::string& name, const char* form, const std::string& help, Store store) {
  const auto store_all = [=](const Words& words) {
    for (const std::string& word : words) {
      if (!store(word)) throw CLI::ValidationError(name, text("'{}' is not a valid {}", word, form));
    }
  };
  return app.add_option_function<Words>(name, store_all, help)->allow_extra_args(false)->type_name(form);
}

/// An option that takes one of a few words. The first is its default.
template <class T>
void add_choice(CLI::App& app, const std::string& name, T& target, const Words& words, const std::string& help) {
  const auto store = [&target, words](const std::string& word) {
    target = static_cast<T>(std::ranges::find(words, word) - words.begin());
  };
  app.add_option_function<std::string>(name, store, text("{} (default: {})", help, words[0]))
      ->check(CLI::IsMember(words).description(""))
      ->type_name(CLI::detail::join(words, "|"));
}

bool store_shape(std::string_view word, std::map<std::string, Shape>& shapes) {
  const size_t mark = word.rfind('=');
  if (mark == std::string_view::npos) return false;
  Shape& shape = shapes[std::string(word.substr(0, mark))] = {};
  for (size_t at = mark; at < word.size();) {
    const size_t end = std::min(word.find_first_of("x,", at + 1), word.size());
    const std::optional<int64_t> dim = parse_number<int64_t>(word.substr(at + 1, end - at - 1));
    if (!dim || *dim < 0 || shape.size() == Shape::kMaxRank) return false;
    shape.push_back(*dim);
    at = end;
  }
  return true;
}

void add_library_option(CLI::App& app, SessionOptions& session) {
  app.add_option("--opencl-library", session.opencl_library, "The OpenCL library to load, such as a libmali.so")
      ->type_name("FILE");
}

void add_session_options(CLI::App& app, SessionOptions& session) {
  app.option_defaults()->group("Session");
  app.add_option("--backend", session.backends, "Backends in order of preference (default: cpu)")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("NAME,...");
  add_number(app, "--threads", session.threads, 0, "The most threads to use (default: as many as pay off)");
  add_choice(app, "--precision", session.precision, {"fp32", "fp16"}, "The lowest precision for float arithmetic");
  add_each(app, "--shape", "NAME=1x3x480x640", "The shape of an input",
           [&session](const std::string& word) { return store_shape(word, session.shapes); });
  add_each(app, "--output", "NAME", "Any tensor of the model, in place of its outputs; #N is the one with index N",
           [&session](const std::string& word) {
             const auto index = word.starts_with('#') ? parse_number<int64_t>(word.substr(1)) : std::nullopt;
             session.outputs.push_back(index ? TensorRef(*index) : TensorRef(word));
             return true;
           });
  app.add_option("--signature", session.signature, "The entry point, for a model that has several")->type_name("NAME");
  add_number(app, "--max-rewrites", session.max_rewrites, int64_t{0},
             "Stop optimizing after N rewrites, to bisect a wrong result");

  app.option_defaults()->group("Limits");
  Limits& limits = session.limits;
  const auto add_limit = [&](const char* name, int64_t& limit, const char* help) {
    add_number(app, name, limit, int64_t{0}, text("{} (default: {})", help, limit));
  };
  add_limit("--max-rank", limits.rank, "The most dimensions of a tensor");
  add_limit("--max-operators", limits.operators, "The most operators");
  add_limit("--max-nesting", limits.nesting, "How deep subgraphs and functions may be nested");
  app.add_option("--max-memory", limits.memory, "The most memory, such as 500MB (default: 3/4 of the machine's)")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->type_name("SIZE");
  add_number(app, "--max-seconds", limits.seconds, 0.0, "The most time for loading, and for each run (default: none)");

  app.option_defaults()->group("OpenCL");
  app.add_option("--device", session.device, "The device, by its index or a part of its name (default: the first GPU)")
      ->type_name("NAME");
  add_library_option(app, session);
  app.add_option("--cache-dir", session.cache_dir, "Where programs and tuning are kept (default: ~/.cache/dunnock)")
      ->type_name("DIR");
}

void add_input_options(CLI::App& app, Options& options) {
  app.option_defaults()->group("Inputs");
  add_each(app, "-i,--input", "NAME=FILE", "The file for an input, by name", [&options](const std::string& word) {
    const size_t mark = word.find('=');
    if (mark == std::string::npos || mark + 1 == word.size()) return false;
    options.named_inputs.emplace_back(word.substr(0, mark), word.substr(mark + 1));
    return true;
  });
  ImageOptions& image = options.image;
  add_choice(app, "--fit", image.fit, {"stretch", "crop", "letterbox"}, "How a picture of other proportions is fitted");
  app.add_flag("--bgr", image.bgr, "Give a picture's channels as blue, green, red");
  const auto append_to = [](std::vector<float>& values, bool may_be_zero) {
    return [&values, may_be_zero](const std::string& word) {
      const std::optional<float> number = parse_number<float>(word);
      values.push_back(number.value_or(0));
      return number && (may_be_zero || *number != 0);
    };
  };
  add_each(app, "--mean", "M[,M,M]", "Subtracted from each pixel, in 0-255 units", append_to(image.mean, true))
      ->delimiter(',');
  add_each(app, "--std", "S[,S,S]", "Then divides each pixel, so it is not 0", append_to(image.stdev, false))
      ->delimiter(',');
  add_number(app, "--rate", options.sound.rate, 1.0, "Resample a sound to this rate (default: the model's, if stated)")
      ->type_name("HZ");
  add_number(app, "--sample-scale", options.sound.scale, 1.0,
             "The value of a sample at full scale, such as 32768 (default: the model's, or 1 for floats)");
}

CLI::App& add_command(CLI::App& app, const char* name, const char* help, Options& options,
                      void (*action)(const Options&)) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_flag("--json", options.json, "Print the result as JSON");
  add_each(command, "--plugin", "PATH", "Load a backend from this shared library", [&options](const std::string& path) {
    options.plugins.emplace_back(path);
    return true;
  });
  command.footer(examples(name));
  command.callback([&options, action] {
    for (const std::filesystem::path& path : options.plugins) load_plugin(path);
    if (!options.model.empty()) require_present(options.model);
    action(options);
  });
  return command;
}

CLI::App& with_model(CLI::App& command, Options& options) {
  command.add_option("MODEL", options.model, "A .tflite, .circle or .onnx file, or an nnpackage")
      ->required()
      ->type_name("");
  command.add_option("INPUT", options.inputs, "Inputs in the model's order: .npy, raw .bin, JPEG, PNG, BMP or WAV")
      ->type_name("");
  add_session_options(command, options.session);
  add_input_options(command, options);
  command.option_defaults()->group("Options");
  return command;
}

CLI::App& with_duration(CLI::App& command, Options& options) {
  CLI::Option* seconds = add_number(command, "--seconds", options.seconds, 0.0, "How long to go on (default: 2)");
  add_number(command, "--runs", options.runs, size_t{1}, "An exact number of runs instead")->excludes(seconds);
  return command;
}

void add_commands(CLI::App& app, Options& options) {
  const auto on_model = [&](const char* name, const char* help, void (*action)(const Options&)) -> CLI::App& {
    return with_model(add_command(app, name, help, options, action), options);
  };
  CLI::App& runner = on_model("run", "Run a model, and print or save its outputs", run);
  runner.add_option("-o,--output-dir", options.output_folder, "Write one .npy per output into this folder")
      ->type_name("DIR");
  add_number(runner, "--top", options.top, size_t{1}, "Print the N best scores");
  runner.add_option("--labels", options.labels, "Class names, one to a line (default: the model's own)")
      ->type_name("FILE");

  with_duration(on_model("bench", "Measure load time, first result, latency and peak memory", bench), options);

  CLI::App& profiler = with_duration(on_model("profile", "Measure the time of each step", profile), options);
  profiler.add_option("--trace", options.trace, "Write a trace for Perfetto")->type_name("FILE");

  CLI::App& inspector = on_model("inspect", "Show a model's inputs, outputs and operators, or its plan", inspect);
  inspector.add_flag("--plan", options.plan, "Show what will run, and where");
  inspector.add_option("--dot", options.dot, "Draw the plan for Graphviz")->type_name("FILE");

  CLI::App& checker =
      on_model("check", "Compare a backend with reference, and name the first operator that diverges", check);
  add_number(checker, "--tolerance", options.tolerance, 0.0,
             "The relative L2 error allowed in floats (default: 1e-4; fp16: 1e-2)");

  on_model("tune", "Find the quickest OpenCL kernels for a model on this device, and keep them for later runs", tune);

  add_library_option(
      add_command(app, "devices", "List what can run models, and why anything else cannot", options, list_devices),
      options.session);
}

/// The first word that was not understood, and what it may have been meant as.
std::optional<std::string> unknown_word(CLI::App& app) {
  const Words words = app.remaining(true);
  if (words.empty()) return {};
  const bool is_option = words[0].starts_with('-');
  const bool has_command = !app.get_subcommands().empty();
  if (has_command && !is_option) return {};
  const CLI::App& scope = has_command ? *app.get_subcommands()[0] : app;
  Words known;
  if (is_option) {
    for (const CLI::Option* option : scope.get_options()) known.push_back(option->get_name());
  } else {
    for (const CLI::App* command : scope.get_subcommands(nullptr)) known.push_back(command->get_name());
  }
  const std::string word = words[0].substr(0, words[0].find('='));
  return text("there is no {} '{}'{}", is_option ? "option" : "command", word, did_you_mean(word, known));
}

ExitStatus execute(int argc, char** argv) {
  Options options;
  CLI::App app("Runs TFLite, Circle and ONNX models.", "dunnock");
  app.set_version_flag("--version", "dunnock " + version());
  app.require_subcommand(0, 1);
  add_commands(app, options);
  app.footer(examples());
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return kDone;
  } catch (const CLI::ParseError& error) {
    const std::string command = app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name() + " ";
    warn(text("{} (see `dunnock {}--help`)", unknown_word(app).value_or(error.what()), command));
    return kWrongUsage;
  }
  if (app.get_subcommands().empty()) {
    std::fputs(app.help().c_str(), stderr);
    return kWrongUsage;
  }
  if (std::fflush(stdout) != 0) refuse("cannot write the result: {}", std::strerror(errno));
  return kDone;
}

}  // namespace
}  // namespace dunnock::cli

int main(int argc, char** argv) {
  std::setlocale(LC_CTYPE, "C.UTF-8");  // Names and labels are UTF-8, whatever the user's locale is.
  try {
    return dunnock::cli::execute(argc, argv);
  } catch (const std::exception& error) {
    std::fflush(stdout);
    dunnock::cli::warn(dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "out of memory" : error.what());
    return dunnock::cli::kFailed;
  }
}
