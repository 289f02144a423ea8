// What a worker's collectives cost, from each policy's own account of its messages.
#pragma once

#include <cstdint>
#include <span>

#include <dlpar/perf/assignment.hpp>

namespace dlpar::detail {

struct Transfer {
  double seconds = 0;
  double bytes = 0;           ///< That the busiest rank sends.
  double shaped_seconds = 0;  ///< The part that a burst may save.

  Transfer operator+(const Transfer& other) const {
    return {seconds + other.seconds, bytes + other.bytes, shaped_seconds + other.shaped_seconds};
  }
  Transfer sending(double sent) const { return {seconds, sent, shaped_seconds}; }
  Transfer& operator+=(const Transfer& other) { return *this = *this + other; }
};

class TransferCounter {
 public:
  TransferCounter(const Assignment& assignment, const perf::Machine& machine)
      : assignment_(assignment),
        machine_(machine),
        policy_(assignment.communicator),
        scalar_(static_cast<double>(assignment.job.scalar_bytes)) {}

  /// Agreeing on the step, meeting, and summing the metrics.
  Transfer bookkeeping() const {
    const AnyCommunicator butterfly{Butterfly{}};
    const Ranks all{assignment_.job.workers, 1};
    constexpr double digests = 2 * sizeof(std::uint64_t);
    constexpr double metrics = 7 * sizeof(double);
    return collective(butterfly, Collective::all_reduce, all, digests) +
           collective(butterfly, Collective::all_reduce, all, 0) +
           collective(butterfly, Collective::all_reduce, all, metrics);
  }

  /// In a round.
  Transfer labels() const {
    if (!assignment_.handover && assignment_.output().spread == Spread::by_samples) return {};
    return among_partners(Collective::all_gather,
                          static_cast<double>(assignment_.round_batch) * sizeof(Index));
  }

  /// In a turn: the largest logits, and then the sums.
  Transfer loss() const {
    if (assignment_.output().spread == Spread::by_samples) return {};
    const Transfer one =
        exact_sum(assignment_.partners(), 2 * static_cast<double>(assignment_.turn_batch));
    return one + one;
  }

  Transfer forward(const Task& task) const { return pass(task, task.leg.input, task.leg.output); }

  Transfer backward(const Task& task) const {
    const auto adjoint = [](const Share& share) {
      if (share.is_part()) return share;
      return share.as(share.spread == Spread::whole ? Spread::terms : Spread::whole);
    };
    return pass(task, adjoint(task.leg.output), adjoint(task.leg.input), true);
  }

  /// Gradients of these sizes, on the way to those who apply them.
  Transfer push(const Task& owner, std::span<const Index> sizes) const {
    const double bytes = scalar_ * std::accumulate(sizes.begin(), sizes.end(), 0.0);
    if (assignment_.has_servers(owner)) return with_servers(bytes, bytes);
    if (assignment_.shards_state()) return each(Collective::reduce_scatter, owner, sizes);
    if (assignment_.traits.approximate) return {};
    return collective(policy_, Collective::all_reduce, owner.replicas, bytes);
  }

  /// The new weights, on the way back.
  Transfer pull(const Task& owner, std::span<const Index> sizes) const {
    const double bytes = scalar_ * std::accumulate(sizes.begin(), sizes.end(), 0.0);
    if (assignment_.has_servers(owner)) return with_servers(bytes, 0);
    if (assignment_.shards_state()) return each(Collective::all_gather, owner, sizes);
    if (!assignment_.traits.approximate) return {};
    return crossing(widest_link(owner.replicas), 1, bytes).sending(bytes);
  }

 private:
  Transfer pass(const Task& task, const Share& from, const Share& to, bool back = false) const {
    if (task.layer != nullptr) return statistics(task, back);
    if (task.leg.kind != Leg::Kind::redistribute && task.leg.kind != Leg::Kind::hand_over)
      return {};
    if (from.is_part() && to.is_part()) return trade(from, to, task.batch);
    if (from.spread != Spread::terms && to.spread != Spread::whole) return {};

    const Collective kind = from.is_part() ? Collective::all_gather : Collective::reduce_scatter;
    const double bytes = scalar_ * Task::elements(from.as(Spread::whole), task.batch);
    Transfer transfer = among_partners(kind, bytes);
    // One partner has all samples of such a turn, so every message on the path carries them all.
    if (task.leg.kind == Leg::Kind::hand_over && assignment_.training &&
        assignment_.arrangement.scheme == Scheme::take_turns) {
      const Ranks partners = assignment_.partners();
      const auto hops =
          static_cast<double>(policy_.critical_path(kind, partners.count, whole(bytes)).messages);
      transfer = crossing(widest_link(partners), hops, hops * bytes).sending(transfer.bytes);
    }
    return transfer;
  }

  /// Rough means and then two sums at once forward, and two sums backward.
  Transfer statistics(const Task& task, bool back) const {
    if (!assignment_.training || !task.layer->has(Change::by_forward_pass)) return {};
    const Ranks ranks = task.leg.output.spread == Spread::by_samples
                            ? Ranks{assignment_.grid.workers, 1}
                            : assignment_.counterparts();
    const auto channels = static_cast<double>(task.leg.rows().size());
    if (back) return exact_sum(ranks, 2 * channels);
    return exact_sum(ranks, channels) + exact_sum(ranks, 2 * channels);
  }

  Transfer trade(const Share& from, const Share& to, Index batch) const {
    const auto kept = static_cast<double>((from.block(batch) & to.block(batch)).size());
    const double bytes = scalar_ * (Task::elements(from, batch) - kept);
    const Ranks partners = assignment_.partners();
    const double neighbours = std::min(machine_.workers_per_node, partners.count) - 1;
    const double others = partners.count - 1 - neighbours;
    const double each_piece = bytes / (partners.count - 1);
    return crossing(machine_.inside_node, neighbours, neighbours * each_piece).sending(bytes) +
           crossing(machine_.between_nodes, others,
                    others * each_piece * machine_.workers_per_node);
  }

  /// A server takes its shard from every worker.
  Transfer with_servers(double bytes, double sent) const {
    const double workers = assignment_.grid.workers;
    const double servers = assignment_.traits.servers;
    return crossing(widest_link({assignment_.job.workers, 1}), std::max(workers, servers),
                    bytes * std::max(workers / servers, 1.0))
        .sending(sent);
  }

  Transfer each(Collective kind, const Task& owner, std::span<const Index> sizes) const {
    Transfer all;
    for (const Index size : sizes)
      all += collective(policy_, kind, owner.replicas, scalar_ * static_cast<double>(size));
    return all;
  }

  Transfer exact_sum(Ranks ranks, double scalars) const {
    return collective(AnyCommunicator(Automatic{}), Collective::all_reduce, ranks,
                      scalar_ * scalars);
  }

  Transfer among_partners(Collective kind, double bytes) const {
    return collective(policy_, kind, assignment_.partners(), bytes);
  }

  /// As in `TwoLevels`: a node's first worker runs the policy for the others.
  Transfer collective(const AnyCommunicator& policy, Collective kind, Ranks ranks,
                      double bytes) const {
    const int local = in_one_node(ranks);
    if (local == ranks.count) return on(machine_.inside_node, policy, kind, local, bytes, 1);
    const int nodes = static_cast<int>(ceil_div(ranks.count, local));
    // Groups that are interleaved all use a node's link at once.
    const int sharers = std::min(ranks.stride, machine_.workers_per_node);
    const double others = local - 1;
    const double blocks = bytes / ranks.count * others;
    const double shares = bytes / local * others;
    const double taken = kind == Collective::all_gather ? blocks : 2 * shares;
    const double given = kind == Collective::reduce_scatter ? blocks : bytes * others;
    return on(machine_.between_nodes, policy, kind, nodes, bytes, sharers) +
           crossing(machine_.inside_node, 3 * others, taken + given)
               .sending(given + (kind == Collective::all_gather ? 0 : shares));
  }

  static Transfer on(const perf::Link& link, const AnyCommunicator& policy, Collective kind,
                     int ranks, double bytes, int sharers) {
    if (ranks == 1) return {};
    const Traffic path = policy.critical_path(kind, ranks, whole(bytes));
    auto sent = static_cast<double>(policy.cost(kind, ranks, whole(bytes)).bytes);
    // A root is the busiest over a whole step, though here it only hands out the others' blocks.
    if (kind == Collective::reduce_scatter) sent = std::min(sent, bytes - bytes / ranks);
    return crossing(link, static_cast<double>(path.messages),
                    static_cast<double>(path.bytes) * sharers)
        .sending(sent);
  }

  /// The limit leaves room to multiply by the number of ranks.
  static Index whole(double bytes) {
    constexpr double most = 1e13;
    if (bytes > most) throw Error(text("a collective of ", bytes, " bytes is past ", most));
    return static_cast<Index>(bytes);
  }

  int in_one_node(Ranks ranks) const {
    return std::min(ranks.count,
                    static_cast<int>(ceil_div(machine_.workers_per_node, ranks.stride)));
  }

  const perf::Link& widest_link(Ranks ranks) const {
    return in_one_node(ranks) == ranks.count ? machine_.inside_node : machine_.between_nodes;
  }

  static Transfer crossing(const perf::Link& link, double messages, double bytes) {
    if (messages == 0) return {};
    if (link.bytes_per_second == 0)
      throw Error("these workers need a link, inside a node or between nodes, that has no rate");
    const double on_wire = bytes / (link.bytes_per_second * link.efficiency);
    return {messages * link.latency + on_wire, 0, link.burst_bytes > 0 ? on_wire : 0};
  }

  const Assignment& assignment_;
  const perf::Machine& machine_;
  AnyCommunicator policy_;
  double scalar_;
};

}  // namespace dlpar::detail
