// Slicing for a stock ns-3 scheduler: a mask of resource-block groups, laid anew in every slot.
//
// Each slice gets a run of groups by its quota. Within that run each user is offered as many as
// its backlog can fill. Where those offers overlap, ns-3's scheduler chooses.
#pragma once

#include <ns3/ff-mac-sched-sap.h>
#include <ns3/lte-amc.h>
#include <ns3/lte-fr-no-op-algorithm.h>

#include <array>
#include <bitset>
#include <map>
#include <random>

#include "bearer.h"
#include "quotas.h"

using Groups = std::bitset<32>;

struct Tally {  // of one user, since the last report
  long groups = 0, blocks = 0, retransmissions = 0, sent_bytes = 0, cqi_reports = 0;
  double reported_bytes = 0;  // the sum over CQI reports of what the carrier would hold in a slot
};

struct User {
  Bearer bearer;
  int slice = 0;
  bool listening = true;
  std::vector<uint8_t> cqi;  // by group
  Groups offered;
  bool retransmitting = false;
  std::array<ns3::DlDciListElement_s, 8> sent;  // by HARQ process
  Tally tally;
};

// Stands between a cell's MAC and its scheduler, and passes every message on unchanged.
class Slicer : public ns3::FfMacSchedSapProvider, public ns3::FfMacSchedSapUser {
 public:
  std::vector<Quota> quotas;
  std::map<uint16_t, User*> users;  // by RNTI
  const int group_prbs, groups;

  Slicer(int prbs, bool lending, unsigned seed, FfMacSchedSapProvider* scheduler,
         FfMacSchedSapUser* mac)
      : group_prbs(prbs < 10 ? 1 : prbs < 26 ? 2 : prbs < 63 ? 3 : 4),  // TS 36.213, 7.1.6.1
        groups(prbs / group_prbs), lending(lending), random(seed), scheduler(scheduler), mac(mac) {
    auto amc = ns3::CreateObject<ns3::LteAmc>();
    for (int cqi = 1; cqi < 16; cqi++)
      for (int count = 1; count <= groups; count++)
        block_bytes[cqi][count] =
            amc->GetDlTbSizeFromMcs(amc->GetMcsFromCqi(cqi), count * group_prbs) / 8;
  }

  void SchedDlTriggerReq(const SchedDlTriggerReqParameters& slot) override {
    lay_mask(slot.m_dlInfoList);
    scheduler->SchedDlTriggerReq(slot);
  }

  void SchedDlCqiInfoReq(const SchedDlCqiInfoReqParameters& reports) override {
    for (auto& report : reports.m_cqiList) {
      if (report.m_cqiType != ns3::CqiListElement_s::A30 || !users.count(report.m_rnti)) continue;
      User& user = *users[report.m_rnti];
      for (int g = 0; g < groups; g++) {
        user.cqi[g] = report.m_sbMeasResult.m_higherLayerSelected[g].m_sbCqi[0];
        user.tally.reported_bytes += double(block_bytes[user.cqi[g]][groups]) / groups;
      }
      user.tally.cqi_reports++;
    }
    scheduler->SchedDlCqiInfoReq(reports);
  }

  void SchedDlConfigInd(const SchedDlConfigIndParameters& decided) override {
    for (auto& block : decided.m_buildDataList) {
      User& user = *users.at(block.m_rnti);  // the mask admits no other
      user.sent[block.m_dci.m_harqProcess] = block.m_dci;
      user.tally.groups += Groups(block.m_dci.m_rbBitmap).count();
      (block.m_dci.m_rv[0] ? user.tally.retransmissions : user.tally.blocks)++;
      if (!block.m_dci.m_rv[0]) user.tally.sent_bytes += block.m_dci.m_tbsSize[0];
    }
    mac->SchedDlConfigInd(decided);
  }

#define PASS_ON(target, call) \
  void call(const call##Parameters& message) override { target->call(message); }
  PASS_ON(scheduler, SchedDlRlcBufferReq)
  PASS_ON(scheduler, SchedDlPagingBufferReq)
  PASS_ON(scheduler, SchedDlMacBufferReq)
  PASS_ON(scheduler, SchedDlRachInfoReq)
  PASS_ON(scheduler, SchedUlTriggerReq)
  PASS_ON(scheduler, SchedUlNoiseInterferenceReq)
  PASS_ON(scheduler, SchedUlSrInfoReq)
  PASS_ON(scheduler, SchedUlMacCtrlInfoReq)
  PASS_ON(scheduler, SchedUlCqiInfoReq)
  PASS_ON(mac, SchedUlConfigInd)
#undef PASS_ON

 private:
  struct Offer {
    Groups groups;
    int span = 0, bytes = 0;
  };
  const bool lending;
  std::mt19937 random;
  FfMacSchedSapProvider* scheduler;
  FfMacSchedSapUser* mac;
  int block_bytes[16][33] = {};  // by CQI and groups
  double dither = 0.5;

  // The groups of `run`, from `start` and wrapping round, that would hold the user's backlog.
  Offer offer(const User& user, const std::vector<int>& run, size_t start) const {
    Offer found;
    long wanted_bytes = user.bearer.wanted_bytes();
    int worst_cqi = 15;
    for (size_t i = 0; i < run.size() && found.bytes < wanted_bytes; i++) {
      int group = run[(start + i) % run.size()];
      if (!user.cqi[group]) continue;  // out of range there
      worst_cqi = std::min<int>(worst_cqi, user.cqi[group]);
      found.groups.set(group);
      found.span = i + 1;
      found.bytes = block_bytes[worst_cqi][found.groups.count()];
    }
    return found;
  }

  // The scheduler repeats a lost block on its old groups, whatever the mask. They count against
  // the slice's quota.
  Groups reserve_retransmissions(const std::vector<ns3::DlInfoListElement_s>& feedback,
                                 std::vector<int>& by_slice) {
    constexpr int LAST_VERSION = 3;
    Groups taken;
    for (auto& answer : feedback) {
      User& user = *users.at(answer.m_rnti);
      auto& block = user.sent[answer.m_harqProcessId];
      if (answer.m_harqStatus[0] != ns3::DlInfoListElement_s::NACK || block.m_rv[0] == LAST_VERSION)
        continue;
      user.retransmitting = true;
      taken |= block.m_rbBitmap;
      by_slice[user.slice] += Groups(block.m_rbBitmap).count();
    }
    return taken;
  }

  void lay_mask(const std::vector<ns3::DlInfoListElement_s>& feedback) {
    size_t slices = quotas.size();
    for (auto [rnti, user] : users) {
      user->offered.reset();
      user->retransmitting = false;
      user->bearer.update();
    }
    std::vector<int> repeated(slices);
    Groups taken = reserve_retransmissions(feedback, repeated);

    // A random start spreads each cell's interference evenly over the carrier.
    std::vector<int> free;
    for (int i = 0, first = random() % groups; i < groups; i++)
      if (!taken[(first + i) % groups]) free.push_back((first + i) % groups);

    std::vector<std::vector<User*>> backlogged(slices);
    for (auto [rnti, user] : users)
      if (user->listening && !user->retransmitting && user->bearer.wanted_bytes())
        backlogged[user->slice].push_back(user);

    std::vector<double> wanted(slices);
    for (size_t s = 0, end = 0; s < slices; s++) {
      size_t start = end;
      for (User* user : backlogged[s]) end += offer(*user, free, end).span;
      wanted[s] = double(repeated[s] + end - start) / groups;
    }
    constexpr double GOLDEN_RATIO = 0.6180339887498949;
    dither = std::fmod(dither + GOLDEN_RATIO, 1);
    auto counts = whole_groups(split_carrier(quotas, wanted, lending), groups, dither);

    auto next = free.begin();
    for (size_t s = 0; s < slices; s++) {
      int count = std::clamp<int>(counts[s] - repeated[s], 0, free.end() - next);
      std::vector<int> run(next, next + count);
      next += count;
      size_t start = 0;
      for (User* user : backlogged[s]) {
        Offer own = offer(*user, run, start);
        start += own.span;
        user->offered = own.groups;
        user->bearer.fill_rlc(own.bytes);
      }
    }
  }
};

// The hook by which ns-3's schedulers ask whether a user may have a group.
class SliceMask : public ns3::LteFrNoOpAlgorithm {
 public:
  const Slicer* slicer = nullptr;

  static ns3::TypeId GetTypeId() {
    static auto id =
        ns3::TypeId("SliceMask").SetParent<LteFrNoOpAlgorithm>().AddConstructor<SliceMask>();
    return id;
  }

 protected:
  bool DoIsDlRbgAvailableForUe(int group, uint16_t rnti) override {
    auto found = slicer->users.find(rnti);
    return found != slicer->users.end() && found->second->offered[group];
  }
};
