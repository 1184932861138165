// The roofline as a picture: a panel for each backend, with numbered points and a key beside it.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "table/units.h"
#include "write/cells.h"
#include "write/text_layout.h"
#include "write/writers.h"

namespace opscope::write {
namespace {

using table::Table;

constexpr double kWidth = 1120;
constexpr double kPanelHeight = 480;
constexpr double kLeft = 70;
constexpr double kRight = 620;
constexpr double kTop = 44;
constexpr double kBottom = 430;
constexpr size_t kNumberedPoints = 10;
// Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
constexpr std::array kColours = {"#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"};

struct Point {
  double intensity, gflops, ns;
  std::string op, title, facts;
};

struct Panel {
  std::vector<Point> points;
  double gb_per_second = 0;
  std::map<double, std::string> arithmetic;  // names by GFLOP/s
};

// Logarithmic, from one power of ten to another.
struct Axis {
  Axis(double least, double most, double from, double to)
      : first(static_cast<int>(std::floor(std::log10(least / 1.3)))),
        last(static_cast<int>(std::ceil(std::log10(most * 1.3)))),
        from(from),
        to(to) {}
  double operator()(double value) const { return from + (to - from) * (std::log10(value) - first) / (last - first); }
  int first, last;
  double from, to;
};

std::string text_at(double x, double y, std::string_view raw, std::string_view attributes = "") {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x, y, attributes, xml_text(printable(raw)));
}

std::string line(double x1, double y1, double x2, double y2, std::string_view colour, double width) {
  return fmt::format("<line x1='{:.1f}' y1='{:.1f}' x2='{:.1f}' y2='{:.1f}' stroke='{}' stroke-width='{}'/>\n", x1, y1,
                     x2, y2, colour, width);
}

std::string dot(double x, double y, double radius, std::string_view colour, size_t number) {
  const std::string circle =
      fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='{:.1f}' fill='{}' fill-opacity='{}' stroke='white'/>\n", x, y,
                  radius, colour, number ? 0.9 : 0.45);
  return number ? circle + text_at(x, y + 3.5, std::to_string(number),
                                   "fill='white' font-size='10' font-weight='bold' text-anchor='middle'")
                : circle;
}

std::map<std::string, Panel> gather(const Table& ops, const Table& roofs) {
  std::map<std::string, Panel> panels;
  for (const auto& row : ops.rows) {
    const auto text = [&](std::string_view key) { return ops.get<std::string>(row, key).value_or(""); };
    const double intensity = ops.get<double>(row, "intensity").value_or(0);
    const double gflops = ops.get<double>(row, "gflops_per_second").value_or(0);
    if (!(intensity > 1e-3 && intensity < 1e9 && gflops > 1e-6)) continue;
    const auto ns = static_cast<double>(ops.get<int64_t>(row, "total_ns").value_or(0));
    const auto share = ops.get<double>(row, "roof_share");
    const std::string reached =
        share ? fmt::format(" · {} of the {} roof", table::format_share(*share), text("bound")) : "";
    panels[text("backend") == "BLAS" ? "CPU" : text("backend")].points.push_back(
        {intensity, gflops, ns, text("name"), text("name") + "  " + text("shape"),
         fmt::format("{} on {} · {}{}", text("phase"), text("backend"), table::format_time(ns), reached)});
  }
  for (const auto& row : roofs.rows) {
    const auto panel = panels.find(roofs.get<std::string>(row, "device").value_or(""));
    if (panel == panels.end()) continue;
    if (const auto rate = roofs.get<double>(row, "gb_per_second")) panel->second.gb_per_second = *rate;
    if (const auto rate = roofs.get<double>(row, "gflops_per_second"))
      panel->second.arithmetic[*rate] = roofs.get<std::string>(row, "kind").value_or("");
  }
  return panels;
}

std::string draw_grid(const Axis& x, const Axis& y) {
  std::string svg;
  const auto label = [](int power) {
    return power < 0 ? fmt::format("{:.{}f}", std::pow(10, power), -power) : table::format_count(std::pow(10, power));
  };
  for (int power = x.first; power <= x.last; ++power) {
    const double at = x(std::pow(10, power));
    svg += line(at, kTop, at, kBottom, "#e3e3e3", 1) + text_at(at, kBottom + 16, label(power), "text-anchor='middle'");
  }
  for (int power = y.first; power <= y.last; ++power) {
    const double at = y(std::pow(10, power));
    svg += line(kLeft, at, kRight, at, "#e3e3e3", 1) + text_at(kLeft - 6, at + 4, label(power), "text-anchor='end'");
  }
  return svg + text_at((kLeft + kRight) / 2, kBottom + 36, "FLOPs per byte", "text-anchor='middle'") +
         text_at(kLeft - 6, kTop - 14, "GFLOP/s", "text-anchor='end'");
}

std::string draw_roofs(const Panel& panel, const Axis& x, const Axis& y) {
  if (panel.gb_per_second == 0)
    return text_at(kLeft + 8, kTop + 18, "No roofs: run `opscope peak`, then record again", "fill='#666'");
  const double bandwidth = panel.gb_per_second;
  const double start = std::max(std::pow(10, x.first), std::pow(10, y.first) / bandwidth);
  const double top = panel.arithmetic.empty() ? std::min(std::pow(10, y.last), bandwidth * std::pow(10, x.last))
                                              : panel.arithmetic.rbegin()->first;
  std::string svg = line(x(start), y(start * bandwidth), x(top / bandwidth), y(top), "#222", 2);
  const double degrees =
      std::atan2(y(top) - y(start * bandwidth), x(top / bandwidth) - x(start)) * 180 / std::numbers::pi;
  svg += text_at(
      12, -6, fmt::format("memory {} GB/s", table::format_number(bandwidth)),
      fmt::format("transform='translate({:.1f} {:.1f}) rotate({:.1f})'", x(start), y(start * bandwidth), degrees));
  double last_label_y = 1e9;
  for (const auto& [gflops, name] : panel.arithmetic) {
    svg += line(std::max(x(gflops / bandwidth), kLeft), y(gflops), kRight, y(gflops), "#222", gflops == top ? 2 : 1);
    last_label_y = std::min(y(gflops) + 4, last_label_y - 13);
    svg += text_at(kRight + 4, last_label_y, name + " " + table::format_count(gflops), "font-size='11'");
  }
  return svg;
}

std::string draw_panel(const std::string& backend, const Panel& panel) {
  const auto [least_x, most_x] = std::ranges::minmax(panel.points, {}, &Point::intensity);
  const auto [least_y, most_y] = std::ranges::minmax(panel.points, {}, &Point::gflops);
  const double top = panel.arithmetic.empty() ? 0 : panel.arithmetic.rbegin()->first;
  const Axis x(least_x.intensity, std::max(most_x.intensity, panel.gb_per_second > 0 ? top / panel.gb_per_second : 0),
               kLeft, kRight);
  const Axis y(least_y.gflops, std::max(most_y.gflops, top), kBottom, kTop);
  std::string svg = text_at((kLeft + kRight) / 2, 24, "Roofline of " + backend,
                            "font-size='16' font-weight='bold' text-anchor='middle'");
  svg += draw_grid(x, y) + draw_roofs(panel, x, y);

  constexpr double kKeyX = kRight + 112;
  std::map<std::string, const char*> colours;
  for (const Point& point : panel.points)
    colours.try_emplace(point.op, colours.size() < kColours.size() ? kColours[colours.size()] : "#777");
  // The largest come first in the table, and are drawn last to lie on top.
  for (size_t i = panel.points.size(); i-- > 0;) {
    const Point& point = panel.points[i];
    const size_t number = i < kNumberedPoints ? i + 1 : 0;
    svg += dot(x(point.intensity), y(point.gflops),
               number ? 7 + 5 * std::sqrt(point.ns / std::max(panel.points[0].ns, 1.0)) : 4, colours[point.op], number);
    if (!number) continue;
    const double key_y = kTop + 10 + 38 * static_cast<double>(i);
    svg += dot(kKeyX, key_y, 9, colours[point.op], number) +
           text_at(kKeyX + 16, key_y, shorten(printable(point.title), 52)) +
           text_at(kKeyX + 16, key_y + 14, point.facts, "fill='#666' font-size='11'");
  }
  return svg + text_at(kKeyX - 9, kBottom + 16, "A point above the slope had its data in a cache.",
                       "fill='#666' font-size='11'");
}

}  // namespace

std::string to_roofline_svg(const table::Report& report) {
  const std::map<std::string, Panel> panels = gather(*report.find_table("roofline"), *report.find_table("roofs"));
  std::string body = panels.empty() ? text_at(kLeft, kTop, "No op of this capture has a known cost.") : "";
  double height = 0;
  // Devices before the CPU, which does next to nothing beside them.
  for (auto panel = panels.rbegin(); panel != panels.rend(); ++panel, height += kPanelHeight) {
    body += fmt::format("<g transform='translate(0 {})'>\n{}</g>\n", height, draw_panel(panel->first, panel->second));
  }
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' font-family='sans-serif' "
      "font-size='12'>\n"
      "<rect width='100%' height='100%' fill='white'/>\n{2}</svg>\n",
      kWidth, std::max(height, 2 * kTop), body);
}

}  // namespace opscope::write
