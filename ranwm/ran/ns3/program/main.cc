// A sliced LTE downlink on ns-3, stepped over standard input and output.
//
// The input begins with the settings,
//     PRBS LENDING SEED  CELLS, then each one's UEs  SLICES, then each one's DEDICATED MAX DROP_S
// and goes on with any of these, where UEs are counted from 0, cell by cell:
//     command CELL POWER_DB SHARE...        a share for each slice
//     place UE SLICE FULL_BUFFER SNR_DB...  give the UE a user, or move it; an SNR from each cell
//     leave UE                              its user has left, but is still sent what is queued
//     release UE                            give up what is still queued
//     job UE ID ARRIVAL_S BYTES             ids and times must rise; times count from the first run
//     run MILLISECONDS                      answered by a line of JSON
#include <cstdio>
#include <iostream>
#include <utility>

#include "network.h"

template <typename T>
T read() {
  T value;
  NS_ABORT_MSG_UNLESS(std::cin >> value, "the input is malformed");
  return value;
}

template <typename T>
std::vector<T> read(size_t count) {
  std::vector<T> values(count);
  for (T& value : values) value = read<T>();
  return values;
}

Settings read_settings() {
  Settings settings{read<int>(), read<bool>(), read<unsigned>(), read<int>(read<size_t>())};
  for (int slices = read<int>(); slices > 0; slices--) {
    settings.quotas.push_back({read<double>(), 0, read<double>()});
    settings.drop_s.push_back(read<double>());
  }
  return settings;
}

// The rows' columns are named in process.py.
void report(Network& network, double start_s) {
  const char* comma = "";
  std::printf("{\"ended\":[");
  for (auto& ue : network.ues)
    for (Ending& ending : std::exchange(ue.bearer.endings, {}))
      std::printf("%s[%u,%.7f,%d]", std::exchange(comma, ","), ending.id, ending.time_s - start_s,
                  ending.delivered);
  comma = "";
  std::printf("],\"ues\":[");
  for (auto& ue : network.ues) {
    Tally tally = std::exchange(ue.tally, {});
    std::printf("%s[%.4f,%ld,%ld,%ld,%ld,%ld,%.6f,%.1f]", std::exchange(comma, ","),
                double(tally.groups) / network.slicers[ue.cell]->groups, tally.blocks,
                tally.retransmissions, tally.sent_bytes, std::exchange(ue.bearer.filler_bytes, 0),
                ue.bearer.backlog_bytes(), ue.bearer.head_of_line_s(),
                tally.reported_bytes / std::max(tally.cqi_reports, 1L));
  }
  std::puts("]}");
  std::fflush(stdout);
}

int main() {
  Settings settings = read_settings();
  Network network(settings);
  double start_s = now_s();
  for (std::string verb; std::cin >> verb;) {
    if (verb == "run") {
      network.run(ns3::MilliSeconds(read<int>()));
      report(network, start_s);
    } else if (verb == "command") {
      int cell = read<int>();
      double power_db = read<double>();
      network.command(cell, power_db, read<double>(settings.quotas.size()));
    } else {
      auto& ue = network.ues.at(read<size_t>());
      if (verb == "job") {
        auto id = read<uint32_t>();
        double arrival_s = start_s + read<double>();
        ue.bearer.expect(id, arrival_s, read<int>());
      } else if (verb == "place") {
        int slice = read<int>();
        bool full_buffer = read<bool>();
        network.place(ue, slice, full_buffer, read<double>(settings.pool.size()));
      } else if (verb == "leave") {
        network.leave(ue);
      } else {
        NS_ABORT_MSG_UNLESS(verb == "release", "unknown input: " << verb);
        ue.bearer.give_up();
      }
    }
  }
  std::_Exit(0);  // taking ns-3 apart is slow, and nothing is left to write
}
