// One UE's jobs, from their arrival at the eNB until the UE has them whole.
//
// ns-3's RLC cannot discard by age, so jobs wait here, and go down to it as IP packets only when
// the scheduler may have room for them.
#pragma once

#include <ns3/eps-bearer-tag.h>
#include <ns3/ipv4-header.h>
#include <ns3/lte-enb-net-device.h>
#include <ns3/simulator.h>

#include <algorithm>
#include <deque>
#include <vector>

constexpr int PACKET_BYTES = 1500, IP_HEADER_BYTES = 20, PDCP_HEADER_BYTES = 2;
constexpr int RLC_HEADER_BYTES = 2;  // for a block, and at most as much again for each packet in it
constexpr int PACKET_OVERHEAD_BYTES = PDCP_HEADER_BYTES + RLC_HEADER_BYTES;
constexpr int ENDLESS_BYTES = 1 << 20;
constexpr uint32_t FILLER = 0xFFFFFFFF;  // in place of a job's id, on a full buffer's packets
constexpr double LOST_AFTER_S = 0.1;     // HARQ and reordering are long over by then

inline double now_s() { return ns3::Simulator::Now().GetSeconds(); }

struct Job {
  uint32_t id;
  double arrival_s;
  int unsent_bytes, unreceived_bytes;
};

struct Ending {
  uint32_t id;
  double time_s;
  bool delivered;
};

class Bearer {
 public:
  ns3::Ptr<ns3::LteEnbNetDevice> enb;
  uint16_t rnti = 0;
  bool full_buffer = false;
  double drop_s = 0;
  std::vector<Ending> endings;
  long filler_bytes = 0;  // received

  void expect(uint32_t id, double arrival_s, int bytes) {
    bytes = std::max(bytes, IP_HEADER_BYTES);
    coming.push_back({id, arrival_s, bytes, bytes});
  }

  // Take in the jobs that have arrived by now, and give up those that are too old or were lost.
  void update() {
    double time_s = now_s();
    for (; !coming.empty() && coming.front().arrival_s <= time_s; coming.pop_front()) {
      waiting.push_back(coming.front());
      unsent_bytes += coming.front().unsent_bytes;
    }
    while (!waiting.empty() && waiting.front().arrival_s + drop_s <= time_s)
      end_first(waiting, waiting.front().arrival_s + drop_s, false);
    while (!begun.empty() && !begun.front().unsent_bytes && in_rlc.empty() &&
           time_s > last_block_s + LOST_AFTER_S)
      end_first(begun, time_s, false);
  }

  void give_up() {
    while (!begun.empty()) end_first(begun, now_s(), false);
    while (!waiting.empty()) end_first(waiting, now_s(), false);
  }

  bool is_idle() const {
    return coming.empty() && !wanted_bytes() && now_s() > last_block_s + LOST_AFTER_S;
  }

  long backlog_bytes() const { return full_buffer ? 0 : unsent_bytes + rlc_bytes; }

  // The transport block that would empty the queue, headers included.
  long wanted_bytes() const {
    if (full_buffer) return ENDLESS_BYTES;
    if (!backlog_bytes()) return 0;
    long packets = in_rlc.size() + waiting.size() + unsent_bytes / PACKET_BYTES + is_mid_job();
    return backlog_bytes() + PACKET_OVERHEAD_BYTES * packets;
  }

  double head_of_line_s() const {
    if (!backlog_bytes()) return 0;
    if (!in_rlc.empty()) return now_s() - in_rlc.front().arrival_s;
    return now_s() - (is_mid_job() ? begun.back() : waiting.front()).arrival_s;
  }

  void fill_rlc(int bytes) {
    while (rlc_bytes < bytes && full_buffer) send(FILLER, PACKET_BYTES, now_s());
    while (rlc_bytes < bytes && unsent_bytes) {
      if (!is_mid_job()) {
        begun.push_back(waiting.front());
        waiting.pop_front();
      }
      Job& job = begun.back();
      int size = job.unsent_bytes;
      if (size > PACKET_BYTES) size = std::min(PACKET_BYTES, size - IP_HEADER_BYTES);
      job.unsent_bytes -= size;
      unsent_bytes -= size;
      send(job.id, size, job.arrival_s);
    }
  }

  // RLC has sent a PDU. It does not say what it has left, so follow its packing (TS 36.322).
  void on_pdu(uint16_t, uint8_t, uint32_t pdu_bytes) {
    last_block_s = now_s();
    int left = pdu_bytes - RLC_HEADER_BYTES;
    for (int packed = 0; left > 0 && !in_rlc.empty(); packed++) {
      int taken = std::min(left, in_rlc.front().bytes);
      rlc_bytes -= taken;
      left -= taken + (packed % 2 ? 1 : 2);  // a length indicator has 12 bits
      if (!(in_rlc.front().bytes -= taken)) in_rlc.pop_front();
    }
  }

  bool on_packet(ns3::Ptr<ns3::NetDevice>, ns3::Ptr<const ns3::Packet> packet, uint16_t,
                 const ns3::Address&) {
    ns3::Ipv4Header header;
    packet->PeekHeader(header);
    uint32_t id = header.GetSource().Get();
    if (id == FILLER) {
      filler_bytes += packet->GetSize();
      return true;
    }
    // Packets come in order, so an earlier job that is not whole by now has lost one.
    while (!begun.empty() && begun.front().id < id) end_first(begun, now_s(), false);
    if (!begun.empty() && begun.front().id == id &&
        !(begun.front().unreceived_bytes -= packet->GetSize()))
      end_first(begun, now_s(), true);
    return true;
  }

 private:
  struct Sdu {
    int bytes;
    double arrival_s;
  };
  std::deque<Job> coming, waiting, begun;
  std::deque<Sdu> in_rlc;
  long unsent_bytes = 0, rlc_bytes = 0;
  double last_block_s = -1;

  bool is_mid_job() const { return !begun.empty() && begun.back().unsent_bytes; }

  void end_first(std::deque<Job>& jobs, double time_s, bool delivered) {
    endings.push_back({jobs.front().id, time_s, delivered});
    unsent_bytes -= jobs.front().unsent_bytes;
    jobs.pop_front();
  }

  // Nothing routes the packet, so its source address is free to name its job.
  void send(uint32_t id, int bytes, double arrival_s) {
    constexpr uint16_t IPV4 = 0x0800;
    auto packet = ns3::Create<ns3::Packet>(bytes - IP_HEADER_BYTES);
    ns3::Ipv4Header header;
    header.SetSource(ns3::Ipv4Address(id));
    header.SetPayloadSize(packet->GetSize());
    packet->AddHeader(header);
    packet->AddPacketTag(ns3::EpsBearerTag(rnti, 1));
    in_rlc.push_back({bytes + PDCP_HEADER_BYTES, arrival_s});
    rlc_bytes += in_rlc.back().bytes;
    enb->Send(packet, ns3::Address(), IPV4);
  }
};
