// Gives a meaning to FIELD OP VALUE.
#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "base/suggest.hpp"
#include "base/text.hpp"
#include "grammar/tokens.hpp"

namespace lockfilter::grammar {
namespace {

struct Unit {
  std::string_view name;
  FieldType type;
  std::uint64_t factor;
};

constexpr std::array units{
    Unit{"ns", FieldType::nanoseconds, 1},         Unit{"us", FieldType::nanoseconds, 1'000},
    Unit{"ms", FieldType::nanoseconds, 1'000'000}, Unit{"s", FieldType::nanoseconds, 1'000'000'000},
    Unit{"KiB", FieldType::bytes, 1 << 10},        Unit{"MiB", FieldType::bytes, 1 << 20},
    Unit{"GiB", FieldType::bytes, 1 << 30},
};

constexpr std::size_t longest_comm = 15;

const Field& find_field(const Token& name, const std::vector<Field>& event_fields) {
  std::vector<std::string_view> names;
  for (const auto* fields : {&event_fields, &built_in_fields()}) {
    for (const Field& field : *fields) {
      if (field.name == name.text || std::ranges::count(field.aliases, name.text) > 0) return field;
      names.push_back(field.name);
    }
  }
  name.reject(formatted("unknown field '{}'", name.text),
              did_you_mean(name.text, names, "the fields are " + join(names, ", ")));
}

/// The number that starts `text`, which is left holding the rest.
std::uint64_t take_number(std::string_view& text, const Token& token) {
  const bool is_hex = text.starts_with("0x") || text.starts_with("0X");
  std::uint64_t number = 0;
  const auto [end, error] =
      std::from_chars(text.begin() + (is_hex ? 2 : 0), text.end(), number, is_hex ? 16 : 10);
  if (error == std::errc::result_out_of_range) token.reject("number too large", "values have 64 bits");
  if (error != std::errc{})
    token.reject(formatted("'{}' is not a number", token.text), "write decimal or 0x digits");
  text.remove_prefix(end - text.begin());
  return number;
}

std::uint64_t unit_factor(std::string_view name, const Field& field, const Token& value) {
  std::vector<std::string_view> allowed;
  for (const Unit& unit : units) {
    // Nothing says what a tracepoint's own fields measure.
    if (unit.type != field.type && field.word != LF_EVENT_WORD) continue;
    if (unit.name == name) return unit.factor;
    allowed.push_back(unit.name);
  }
  if (name.starts_with('.')) value.reject("a value is a whole number", "use a smaller unit, such as 1500ms");
  value.reject(formatted("unknown unit '{}' for {}", name, field.name),
               allowed.empty() ? "write the number in full" : "use " + join(allowed, ", "));
}

std::uint64_t read_number(const Field& field, const Token& value) {
  std::string_view text = value.text;
  const bool negative = text.starts_with('-');
  const bool is_signed = field.type == FieldType::signed_number;
  if (negative && !is_signed) value.reject(field.name + " is unsigned", "use a value from 0 up");
  text.remove_prefix(negative ? 1 : 0);

  std::uint64_t number = take_number(text, value);
  const std::uint64_t factor = text.empty() ? 1 : unit_factor(text, field, value);
  const std::uint64_t largest =
      is_signed ? std::uint64_t{INT64_MAX} + negative : UINT64_MAX >> (64 - field.width);
  if (__builtin_mul_overflow(number, factor, &number) || number > largest) {
    value.reject("number too large for " + field.name, formatted("its largest value is {}", largest));
  }
  return negative ? -number : number;
}

std::uint64_t read_constant(const Field& field, const Token& value) {
  std::vector<std::string_view> names;
  for (const Constant& constant : field.constants) {
    if (constant.name == value.text) return constant.value;
    names.push_back(constant.name);
  }
  const std::string hint =
      formatted("{} takes {}", field.name, names.empty() ? "a number" : join(field.some_constants(), ", "));
  for (const Field& other : built_in_fields()) {
    if (std::ranges::count(other.constants, value.text, &Constant::name) > 0) {
      value.reject(formatted("{} is a {} value", value.text, other.name), hint);
    }
  }
  value.reject(formatted("unknown value '{}'", value.text), did_you_mean(value.text, names, hint));
}

void check_operator(const Field& field, Operator op, const Token& token) {
  const bool is_text = field.type == FieldType::text;
  if (op == Operator::equal || op == Operator::unequal) return;
  if (op == Operator::matches && !is_text)
    token.reject(field.name + " is not text that ~ can match", "use ==");
  if (op != Operator::matches &&
      (is_text || field.type == FieldType::cgroup || field.type == FieldType::choice)) {
    token.reject(formatted("{} does not apply to {}", token.text, field.name),
                 is_text ? "use ==, != or ~" : "use == or !=");
  }
}

}  // namespace

std::string read_text(const Token& value) {
  if (value.text.starts_with('\'')) value.reject("text goes in double quotes", "such as \"name\"");
  const bool is_quoted = value.text.starts_with('"');
  std::string text(is_quoted ? "" : value.text);
  for (std::string_view rest = is_quoted ? value.text.substr(1, value.text.size() - 2) : ""; !rest.empty();) {
    const auto byte =
        rest.starts_with("\\x") && rest.size() >= 4 ? parse_unsigned(rest.substr(2, 2), 16) : std::nullopt;
    std::size_t length = 1;
    if (byte) {
      length = 4;
    } else if (rest.starts_with("\\\"") || rest.starts_with("\\\\")) {
      length = 2;
    } else if (rest.starts_with('\\')) {
      value.reject("unknown escape", R"(the escapes are \", \\ and \xNN; in a glob, [*] is a literal star)");
    }
    text += byte ? static_cast<char>(*byte) : rest[length - 1];
    rest.remove_prefix(length);
  }
  if (text.find('\0') != std::string::npos) value.reject("text cannot hold a zero byte", "remove it");
  return text;
}

std::uint64_t read_nanoseconds(const Token& value, std::string_view subject) {
  return read_number({.name = std::string(subject), .type = FieldType::nanoseconds, .word = LF_TIME}, value);
}

std::string time_text(std::uint64_t nanoseconds) {
  Unit largest = units.front();
  for (const Unit& unit : units) {
    if (unit.type == FieldType::nanoseconds && nanoseconds % unit.factor == 0) largest = unit;
  }
  return formatted("{}{}", nanoseconds / largest.factor, largest.name);
}

std::uint64_t read_plain_number(const Token& token) {
  std::string_view rest = token.text;
  const std::uint64_t number = take_number(rest, token);
  if (!rest.empty())
    token.reject(formatted("'{}' is not a number", token.text), "write decimal or 0x digits");
  return number;
}

Operator read_operator(const Token& op) {
  const auto* found = std::ranges::find(operator_spellings, op.text);
  if (found != operator_spellings.end()) return static_cast<Operator>(found - operator_spellings.begin());
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> slips{
      {{"=", "=="}, {"===", "=="}, {"=>", ">="}, {"=<", "<="}, {"<>", "!="}, {"=!", "!="}, {"=~", "~"}}};
  std::string hint = "the operators are " + join(operator_spellings, " ");
  for (const auto& [typed, meant] : slips) {
    if (op.text == typed) hint = formatted("did you mean {}?", meant);
  }
  op.reject(formatted("unknown operator {}", op.text), hint);
}

Comparison read_comparison(const PredicateTokens& tokens, const std::vector<Field>& event_fields) {
  const Token& value = tokens.value;
  const Field& field = find_field(tokens.name, event_fields);
  Comparison comparison{.field = field, .op = read_operator(tokens.op), .value_span = value.span};
  check_operator(field, comparison.op, tokens.op);

  if (field.type == FieldType::text || field.type == FieldType::cgroup) {
    comparison.text = read_text(value);
    if (field.type == FieldType::cgroup) comparison.text = "/" + join(split(comparison.text, '/'), "/");
    if (field.word == LF_COMM && comparison.op != Operator::matches &&
        comparison.text.size() > longest_comm) {
      value.reject(formatted("the kernel keeps only {} bytes of a name", longest_comm),
                   formatted("did you mean \"{}\"?", comparison.text.substr(0, longest_comm)));
    }
  } else if ((field.type != FieldType::choice || field.word == LF_SYSCALL) &&
             (value.text[0] == '-' || std::isdigit(static_cast<unsigned char>(value.text[0])) != 0)) {
    comparison.number = read_number(field, value);
  } else {
    comparison.number = read_constant(field, value);
  }
  return comparison;
}

}  // namespace lockfilter::grammar
