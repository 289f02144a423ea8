// One of MPI's own collectives, in its non-blocking form so that it can have a deadline.
#pragma once

#include <exception>
#include <vector>

#include <dlpar/comm/mpi/library.hpp>
#include <dlpar/comm/transport/wire.hpp>

namespace dlpar::detail::mpi {

/// For one thread.
class NativeCollective {
 public:
  void run(MPI_Comm comm, const NativeCall& call, Wait wait) {
    comm_ = comm;
    choose_type_and_operation(call);
    if (call.values.count > 0) dispatch(call, wait);
    free_custom();
    if (failure_) std::rethrow_exception(failure_);
  }

  /// After a failure. A collective cannot be cancelled, so it must still be waited for.
  std::span<MPI_Request> pending() { return {&request_, 1}; }

 private:
  static constexpr Index longest = Index{1} << 30;  // in bytes, for one call

  void dispatch(const NativeCall& call, Wait wait) {
    const bool fits = call.values.bytes() <= longest;
    if (call.collective == Collective::broadcast) return broadcast(call.values, call.root, wait);
    if (call.collective == Collective::all_gather) {
      if (fits) return all_gather(call, wait);
      for (int root = 0; root < call.blocks.parts(); ++root) {
        broadcast(call.values[call.blocks[root]], root, wait);
      }
    } else if (call.collective == Collective::reduce_scatter && fits) {
      reduce_scatter(call, wait);
    } else {
      in_pieces(call.values, wait, [&](void* data, int count) {
        return MPI_Iallreduce(MPI_IN_PLACE, data, count, type_, operation_, comm_, &request_);
      });
    }
  }

  void broadcast(const Buffer& values, int root, Wait wait) {
    in_pieces(values, wait, [&](void* data, int count) {
      return MPI_Ibcast(data, count, type_, root, comm_, &request_);
    });
  }

  void all_gather(const NativeCall& call, Wait wait) {
    describe(call.blocks);
    check(MPI_Iallgatherv(MPI_IN_PLACE, 0, type_, call.values.data, counts_.data(), starts_.data(),
                          type_, comm_, &request_));
    wait([&] { return completed(request_); });
  }

  void reduce_scatter(const NativeCall& call, Wait wait) {
    describe(call.blocks);
    check(MPI_Ireduce_scatter(MPI_IN_PLACE, call.values.data, counts_.data(), type_, operation_,
                              comm_, &request_));
    wait([&] { return completed(request_); });
    // In place, MPI leaves every rank's result at the start of its buffer.
    int rank = 0;
    check(MPI_Comm_rank(comm_, &rank));
    call.values[call.blocks[rank]].copy_from(call.values.data);
  }

  void in_pieces(const Buffer& values, Wait wait, FunctionRef<int(void*, int)> start) {
    const Index length = longest / values.type.size;
    for (Index first = 0; first < values.count; first += length) {
      const Buffer part = values[piece(first, length, values.count)];
      check(start(part.data, static_cast<int>(part.count)));
      wait([&] { return completed(request_); });
    }
  }

  void describe(const Blocks& blocks) {
    counts_.clear();
    starts_.clear();
    for (Index part = 0; part < blocks.parts(); ++part) {
      counts_.push_back(static_cast<int>(blocks[part].size()));
      starts_.push_back(static_cast<int>(blocks.start(part)));
    }
  }

  void choose_type_and_operation(const NativeCall& call) {
    const Buffer& values = call.values;
    operation_ = MPI_SUM;
    reduce_ = call.reduce;
    number_ = values.type;
    if (reduce_ == nullptr || reduce_->is_sum()) {
      type_ = values.holds<float>()          ? MPI_FLOAT
              : values.holds<double>()       ? MPI_DOUBLE
              : values.holds<std::int32_t>() ? MPI_INT32_T
              : values.holds<std::int64_t>() ? MPI_INT64_T
                                             : MPI_DATATYPE_NULL;
      if (type_ != MPI_DATATYPE_NULL) return;
    }
    // An operation has no context but its datatype, so that carries a pointer to this object.
    check(MPI_Type_contiguous(values.type.size, MPI_BYTE, &type_));
    check(MPI_Type_commit(&type_));
    check(MPI_Type_set_attr(type_, context_key(), this));
    check(MPI_Op_create(&combine, 1, &operation_));
  }

  void free_custom() {
    if (operation_ == MPI_SUM) return;
    MPI_Op_free(&operation_);
    MPI_Type_free(&type_);
  }

  static int context_key() {
    static const int key = [] {
      int made = MPI_KEYVAL_INVALID;
      check(MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &made, nullptr));
      return made;
    }();
    return key;
  }

  static void combine(void* in, void* in_out, int* count, MPI_Datatype* type) {
    void* context = nullptr;
    int found = 0;
    MPI_Type_get_attr(*type, context_key(), static_cast<void*>(&context), &found);
    auto& self = *static_cast<NativeCollective*>(context);
    const Buffer result{static_cast<std::byte*>(in_out), *count, self.number_};
    try {
      (*self.reduce_)(result, static_cast<const std::byte*>(in), result.data);
    } catch (...) {
      self.failure_ = std::current_exception();  // It must not unwind through MPI.
    }
  }

  MPI_Comm comm_ = MPI_COMM_NULL;
  MPI_Datatype type_ = MPI_DATATYPE_NULL;
  MPI_Op operation_ = MPI_OP_NULL;
  MPI_Request request_ = MPI_REQUEST_NULL;
  const Reduction* reduce_ = nullptr;
  NumberType number_;
  std::vector<int> counts_;
  std::vector<int> starts_;
  std::exception_ptr failure_;
};

}  // namespace dlpar::detail::mpi
