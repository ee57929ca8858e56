// ns-3's LTE with no core network: cells, and a pool of UEs that stay attached to each.
// A UE takes on a user by being given that user's gains, and is switched off between users.
#pragma once

#include <ns3/constant-position-mobility-model.h>
#include <ns3/core-module.h>
#include <ns3/lte-module.h>
#include <ns3/propagation-loss-model.h>
#include <ns3/spectrum-channel.h>

#include <memory>

#include "slicing.h"

constexpr double FULL_POWER_DBM = 30;  // any would do, as gains are given over noise

struct Settings {
  int prbs;
  bool lending;
  unsigned seed;
  std::vector<int> pool;  // UEs in each cell
  std::vector<Quota> quotas;
  std::vector<double> drop_s;
};

class Network {
 public:
  struct Ue : User {
    int cell;
    bool in_session = false;
    ns3::Ptr<ns3::LteUeNetDevice> device;
  };
  std::deque<Ue> ues;  // cell by cell
  std::vector<std::unique_ptr<Slicer>> slicers;

  explicit Network(const Settings& settings) : settings(settings) {
    using namespace ns3;
    configure();
    lte = CreateObject<LteHelper>();
    lte->SetSchedulerType("ns3::PfFfMacScheduler");
    lte->SetFfrAlgorithmType(SliceMask::GetTypeId().GetName());
    lte->SetPathlossModelType(MatrixPropagationLossModel::GetTypeId());
    lte->SetEnbDeviceAttribute("DlBandwidth", UintegerValue(settings.prbs));
    lte->SetEnbDeviceAttribute("UlBandwidth", UintegerValue(std::min(settings.prbs, 15)));
    for (size_t cell = 0; cell < settings.pool.size(); cell++) add_cell();
    downlink = lte->GetDownlinkSpectrumChannel();
    for (size_t cell = 0; cell < settings.pool.size(); cell++)
      for (int i = 0; i < settings.pool[cell]; i++) add_ue(cell, i);

    int largest = *std::max_element(settings.pool.begin(), settings.pool.end());
    advance(MilliSeconds(100 + ATTACH_GAP_MS * largest));
    while (!std::all_of(ues.begin(), ues.end(), is_connected)) {
      NS_ABORT_MSG_IF(now_s() > 10, "a UE could not attach");
      advance(MilliSeconds(100));
    }
    for (Ue& ue : ues) {
      follow_rlc(ue);
      listen(ue, false);
    }
  }

  void command(int cell, double power_db, const std::vector<double>& shares) {
    enbs.at(cell)->GetPhy()->SetTxPower(FULL_POWER_DBM + power_db);
    for (size_t s = 0; s < shares.size(); s++) slicers[cell]->quotas[s].guaranteed = shares[s];
  }

  // `snr_db` is from each cell at full power.
  void place(Ue& ue, int slice, bool full_buffer, const std::vector<double>& snr_db) {
    constexpr double THERMAL_DBM_PER_HZ = -174, PRB_HZ = 180e3;
    double noise_dbm = THERMAL_DBM_PER_HZ + 10 * std::log10(settings.prbs * PRB_HZ);
    for (size_t cell = 0; cell < enbs.size(); cell++)
      losses(downlink)->SetLoss(site(enbs[cell]), site(ue.device),
                                FULL_POWER_DBM - noise_dbm - snr_db[cell], false);
    ue.slice = slice;
    ue.bearer.drop_s = settings.drop_s.at(slice);
    ue.bearer.full_buffer = full_buffer;
    ue.in_session = true;
    listen(ue, true);
  }

  void leave(Ue& ue) { ue.in_session = ue.bearer.full_buffer = false; }

  void run(ns3::Time span) {
    advance(span);
    for (Ue& ue : ues) {
      ue.bearer.update();
      if (!ue.in_session && ue.bearer.is_idle()) listen(ue, false);
    }
  }

 private:
  static constexpr int ATTACH_GAP_MS = 4;  // so that few collide in random access
  static constexpr double NEAR_DB = 60, UNHEARD_DB = 1000;
  const Settings settings;
  ns3::Ptr<ns3::LteHelper> lte;
  ns3::Ptr<ns3::SpectrumChannel> downlink;
  std::vector<ns3::Ptr<ns3::LteEnbNetDevice>> enbs;

  // Every attribute that is not at ns-3's default. docs/how-to/ns3.md gives the reasons.
  void configure() const {
    using namespace ns3;
    RngSeedManager::SetRun(settings.seed);
    Config::SetDefault("ns3::LteEnbRrc::EpsBearerToRlcMapping", StringValue("RlcUmAlways"));
    Config::SetDefault("ns3::LteEnbRrc::SrsPeriodicity", UintegerValue(320));
    Config::SetDefault("ns3::LteRlcUm::MaxTxBufferSize", UintegerValue(ENDLESS_BYTES));
    Config::SetDefault("ns3::LteRlcUm::ReorderingTimer", TimeValue(MilliSeconds(35)));
    Config::SetDefaultFailSafe("ns3::LteRlcUm::EnablePdcpDiscarding", BooleanValue(false));
    Config::SetDefault("ns3::LteSpectrumPhy::CtrlErrorModelEnabled", BooleanValue(false));
    Config::SetDefault("ns3::LteUePhy::EnableRlfDetection", BooleanValue(false));
    Config::SetDefault("ns3::LteUePhy::EnableUplinkPowerControl", BooleanValue(false));
    Config::SetDefault("ns3::LteUePhy::DownlinkCqiPeriodicity", TimeValue(MilliSeconds(10)));
    Config::SetDefault("ns3::LteUePhy::RsrpSinrSamplePeriod", UintegerValue(10000));
    Config::SetDefault("ns3::LteUePhy::NoiseFigure", DoubleValue(0));
    Config::SetDefault("ns3::MatrixPropagationLossModel::DefaultLoss", DoubleValue(UNHEARD_DB));
    Config::SetDefault("ns3::SpectrumChannel::MaxLossDb", DoubleValue(UNHEARD_DB - 1));
  }

  static void advance(ns3::Time span) {
    ns3::Simulator::Stop(span);
    ns3::Simulator::Run();
  }

  static bool is_connected(const Ue& ue) {
    return ue.device->GetRrc()->GetState() == ns3::LteUeRrc::CONNECTED_NORMALLY;
  }

  static ns3::Ptr<ns3::Node> new_node() {
    auto node = ns3::CreateObject<ns3::Node>();
    auto position = ns3::CreateObject<ns3::ConstantPositionMobilityModel>();
    position->SetPosition({double(node->GetId()), 0, 0});  // only the loss matrix counts
    node->AggregateObject(position);
    return node;
  }

  static ns3::Ptr<ns3::MobilityModel> site(ns3::Ptr<ns3::NetDevice> device) {
    return device->GetNode()->GetObject<ns3::MobilityModel>();
  }

  static ns3::Ptr<ns3::MatrixPropagationLossModel> losses(ns3::Ptr<ns3::SpectrumChannel> channel) {
    return ns3::DynamicCast<ns3::MatrixPropagationLossModel>(channel->GetPropagationLossModel());
  }

  void add_cell() {
    using namespace ns3;
    auto enb = DynamicCast<LteEnbNetDevice>(lte->InstallEnbDevice(new_node()).Get(0));
    auto carrier = DynamicCast<ComponentCarrierEnb>(enb->GetCcMap().at(0));
    auto scheduler = carrier->GetFfMacScheduler();
    auto slicer = std::make_unique<Slicer>(
        settings.prbs, settings.lending, settings.seed * 256 + enbs.size(),
        scheduler->GetFfMacSchedSapProvider(), enb->GetMac()->GetFfMacSchedSapUser());
    slicer->quotas = settings.quotas;
    enb->GetMac()->SetFfMacSchedSapProvider(slicer.get());
    scheduler->SetFfMacSchedSapUser(slicer.get());
    DynamicCast<SliceMask>(carrier->GetFfrAlgorithm())->slicer = slicer.get();
    enbs.push_back(enb);
    slicers.push_back(std::move(slicer));
  }

  void add_ue(int cell, int turn) {
    using namespace ns3;
    Ue& ue = ues.emplace_back();
    ue.cell = cell;
    ue.cqi.assign(slicers[cell]->groups, 1);
    ue.bearer.enb = enbs[cell];
    ue.device = DynamicCast<LteUeNetDevice>(lte->InstallUeDevice(new_node()).Get(0));
    ue.device->GetRrc()->SetUseRlcSm(false);  // which is ns-3's choice when there is no core
    ue.device->SetReceiveCallback(MakeCallback(&Bearer::on_packet, &ue.bearer));
    for (auto channel : {downlink, lte->GetUplinkSpectrumChannel()})
      losses(channel)->SetLoss(site(enbs[cell]), site(ue.device), NEAR_DB);
    Simulator::Schedule(MilliSeconds(20 + ATTACH_GAP_MS * turn), &Network::attach, this, &ue);
  }

  void attach(Ue* ue) {
    lte->Attach(ue->device, ue->bearer.enb);
    lte->ActivateDataRadioBearer(ue->device, ns3::EpsBearer::NGBR_VIDEO_TCP_DEFAULT);
  }

  void follow_rlc(Ue& ue) {
    using namespace ns3;
    ue.bearer.rnti = ue.device->GetRrc()->GetRnti();
    slicers[ue.cell]->users[ue.bearer.rnti] = &ue;
    ObjectMapValue bearers;
    auto manager = ue.bearer.enb->GetRrc()->GetUeManager(ue.bearer.rnti);
    manager->GetAttribute("DataRadioBearerMap", bearers);
    DynamicCast<LteDataRadioBearerInfo>(bearers.Begin()->second)
        ->m_rlc->TraceConnectWithoutContext("TxPDU", MakeCallback(&Bearer::on_pdu, &ue.bearer));
  }

  // Most of ns-3's time goes on what UEs hear, so one with no user is taken off the channel.
  void listen(Ue& ue, bool on) {
    if (ue.listening == on) return;
    auto receiver = ue.device->GetPhy()->GetDlSpectrumPhy();
    on ? downlink->AddRx(receiver) : downlink->RemoveRx(receiver);
    ue.listening = on;
  }
};
