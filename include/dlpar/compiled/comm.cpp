#include <dlpar/comm/agreement_impl.hpp>
#include <dlpar/comm/collectives/check_communicator_impl.hpp>
#include <dlpar/comm/collectives/native_impl.hpp>
#include <dlpar/comm/collectives/policies.hpp>
#include <dlpar/comm/collectives/shared_memory_impl.hpp>
#include <dlpar/comm/group_impl.hpp>
#include <dlpar/comm/launch_impl.hpp>
#include <dlpar/comm/memory_budget_impl.hpp>
#include <dlpar/comm/patience_impl.hpp>

namespace dlpar {

template struct Policy<Automatic>;
template struct Policy<Butterfly>;
template struct Policy<HalvingDoubling>;
template struct Policy<Native>;
template struct Policy<OneToAll>;
template struct Policy<ParameterServer>;
template struct Policy<AsynchronousServer>;
template struct Policy<ButterflyMixing>;
template struct Policy<Ring>;
template struct Policy<Tree>;

namespace detail {

template CommunicatorCheck check_on_group<float>(Group&, const AnyCommunicator&,
                                                 const CommunicatorCheckOptions&);
template CommunicatorCheck check_on_threads<float>(const AnyCommunicator&,
                                                   const CommunicatorCheckOptions&);

}  // namespace detail
}  // namespace dlpar
