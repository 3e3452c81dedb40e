package forward

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/wire"
)

// askPatience bounds a question whose answer a list can do without.
const askPatience = 10 * time.Second

const (
	askUsage       Question[string, machine.Usage]     = "usage"
	askVolumeSpace Question[string, map[string]int64]  = "volume-space"
	askStats       Question[statsQuery, machine.Stats] = "stats"
	askPorts       Question[machine.Ref, []wire.Port]  = "open-ports"
)

type statsQuery struct {
	Machine machine.Ref
	Span    string
}

func (rt *Router) answerQuestions() {
	mg := rt.cfg.Machines
	rt.cfg.Cluster.Handle(pingService, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	rt.cfg.Cluster.Handle(changesService, http.HandlerFunc(rt.sendChanges))
	askUsage.Answer(rt, mg.Usage)
	askPorts.Answer(rt, mg.PeekPorts)
	askStats.Answer(rt, func(ctx context.Context, q statsQuery) (machine.Stats, error) {
		return mg.Stats(ctx, q.Machine, q.Span)
	})
	askVolumeSpace.Answer(rt, func(ctx context.Context, org string) (map[string]int64, error) {
		volumes, nodes, err := mg.VolumesAnywhere(ctx, org)
		used := map[string]int64{}
		for _, v := range volumes {
			if rt.IsHere(nodes[v.ID]) {
				used[v.ID] = v.UsedBytes
			}
		}
		return used, err
	})
}

// Stats is that of the manager, for another node's machine.
func (rt *Router) Stats(ctx context.Context, m machine.Info, span string) (machine.Stats, error) {
	return askStats.Ask(ctx, rt, m.Node, statsQuery{m.Ref(), span})
}

// PeekPorts is that of the manager, for another node's machine.
func (rt *Router) PeekPorts(ctx context.Context, m machine.Info) ([]wire.Port, error) {
	return askPorts.Ask(ctx, rt, m.Node, m.Ref())
}

// MeasureVolumes completes what the manager's VolumesAnywhere returns with the space on other
// nodes, as far as those answer.
func (rt *Router) MeasureVolumes(ctx context.Context, org string, volumes []machine.Volume, nodes map[string]string) {
	if !slices.ContainsFunc(volumes, func(v machine.Volume) bool { return !rt.IsHere(nodes[v.ID]) }) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	for _, reply := range askVolumeSpace.AskOthers(ctx, rt, org) {
		for i, v := range volumes {
			volumes[i].UsedBytes = cmp.Or(reply.Value[v.ID], v.UsedBytes)
		}
	}
}

// AddUsage adds the other nodes' space to this one's, and names those that cannot be reached.
func (rt *Router) AddUsage(ctx context.Context, org string, total *machine.Usage) (unreachable []string, _ error) {
	if rt.Alone() {
		return nil, nil
	}
	if !rt.cfg.Cluster.Self().Role.RunsMachines() {
		*total = machine.Usage{}
	}
	for _, reply := range askUsage.AskOthers(ctx, rt, org) {
		if fault.KindOf(reply.Err) == fault.Unavailable {
			unreachable = append(unreachable, reply.Node)
		} else if reply.Err != nil {
			return nil, reply.Err
		}
		total.Add(reply.Value)
	}
	return unreachable, nil
}
