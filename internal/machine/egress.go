package machine

import "github.com/roostvm/roost/internal/network"

// wayOut describes the machine's part in each of its gateways.
func (m *machine) wayOut() network.Spec {
	return network.Spec{OnData: m.dataArrived, Peers: m.peers(), Interceptor: m.interceptor()}
}
