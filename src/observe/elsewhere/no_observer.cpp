#include "observe/observer.h"

namespace opscope::observe {

launch::Observer make_observer(const Settings& /*settings*/) { return {}; }

}  // namespace opscope::observe
