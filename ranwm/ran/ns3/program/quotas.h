// How many of a slot's resource-block groups each slice may use (3GPP TS 28.541).
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

struct Quota {
  double dedicated, guaranteed, most;  // shares of the carrier
};

// A slice gets what it wants up to its guarantee. With lending, what is left of the carrier and is
// not dedicated goes to those that want more, in proportion to their guarantees.
inline std::vector<double> split_carrier(const std::vector<Quota>& quotas,
                                         const std::vector<double>& wanted, bool lending) {
  constexpr double LEAST_CLAIM = 1e-3;  // so that a slice with no guarantee can still borrow
  size_t slices = quotas.size();
  std::vector<double> share(slices), room(slices);
  double spare = 1;
  for (size_t s = 0; s < slices; s++) {
    share[s] = std::min(wanted[s], quotas[s].guaranteed);
    room[s] = std::min(wanted[s], quotas[s].most) - share[s];
    spare -= std::max(share[s], quotas[s].dedicated);
  }
  for (size_t round = 0; lending && round < slices && spare > 0; round++) {
    double claims = 0, offered = spare;
    for (size_t s = 0; s < slices; s++)
      if (room[s] > 0) claims += quotas[s].guaranteed + LEAST_CLAIM;
    for (size_t s = 0; s < slices; s++) {
      if (room[s] <= 0) continue;
      double lent = std::min(room[s], offered * (quotas[s].guaranteed + LEAST_CLAIM) / claims);
      share[s] += lent;
      room[s] -= lent;
      spare -= lent;
    }
  }
  return share;
}

// Rounds shares to whole groups so that they are right on average over evenly spread `dither`s.
inline std::vector<int> whole_groups(const std::vector<double>& share, int groups, double dither) {
  std::vector<int> counts;
  for (double own : share) {
    dither += own * groups;
    counts.push_back(std::floor(dither));
    dither -= counts.back();
  }
  return counts;
}
