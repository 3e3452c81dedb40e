package wire

// OpObstacles takes an ObstacleQuery and answers with Obstacles.
const OpObstacles Op = "obstacles"

// ObstacleQuery asks a gVisor guest what stands in the way of saving its memory.
type ObstacleQuery struct {
	// Clear has the agent first stop an idle Docker daemon and remove its bridges.
	Clear bool `json:"clear,omitzero"`
}

// Obstacles are what a gVisor snapshot would lose. It keeps no network interface
// that the guest has made, and a save fails on a bridge that has carried traffic,
// which breaks that bridge.
type Obstacles struct {
	// Containers counts those that Docker runs.
	Containers int `json:"containers,omitzero"`
	// DockerBusy says that the daemon is starting or has a client.
	DockerBusy bool `json:"docker_busy,omitzero"`
	// Interface is one of those that the agent may not remove.
	Interface string `json:"interface,omitzero"`
	// Clearable says that a query with Clear has work to do.
	Clearable bool `json:"clearable,omitzero"`
}
