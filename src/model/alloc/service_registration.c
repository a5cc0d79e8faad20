#include "model/alloc/service_registration.h"

#include "model/schema/keys.h"
#include "model/schema/shapes.h"

bool service_normalize(Json *service, GError **error)
{
    return shape_check(&service_shape, service, error) && key_require(service, "ID", error) &&
           key_check_text(service, "ID", error) && key_require(service, "ServiceName", error) &&
           key_check_text(service, "ServiceName", error) &&
           key_require(service, "AllocID", error) && key_check_id(service, "AllocID", error) &&
           key_check_id(service, "NodeID", error) && key_check_indexes(service, error) &&
           key_check_namespace(service, error);
}
