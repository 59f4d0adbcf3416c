"""An ML2 mechanism driver that binds every port immediately, so that no L2 agent is needed."""

from neutron_lib.plugins.ml2 import api


class Driver(api.MechanismDriver):
    connectivity = "l2"

    def initialize(self):
        pass

    def bind_port(self, context):
        # The VIF type is "other" because Nova rejects "bridge".
        segment = context.segments_to_bind[0][api.ID]
        context.set_binding(segment, "other", {"port_filter": True}, status="ACTIVE")
