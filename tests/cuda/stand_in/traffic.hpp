#pragma once

namespace stand_in {

/// For `Settings::around_kernel`. It tells 65,535 kernels apart.
void meter_kernel(bool begins);
/// That kernels have read and written.
long metered_bytes();

}  // namespace stand_in
