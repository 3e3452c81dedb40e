package machine

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/store"
)

const (
	maxNetworks          = 1000
	maxNetworksOfMachine = 16
)

// Network is a private network.
type Network struct {
	Name    string
	Created time.Time
	// Members are in order of name.
	Members []NetworkMember
}

// NetworkMember is a machine on a private network.
type NetworkMember struct {
	Name    string
	Labels  []string
	Address netip.Addr
}

func networksOf(row store.Machine) []string {
	if row.Networks == "" {
		return nil
	}
	return decode[[]string](row.Networks)
}

func setNetworks(row *store.Machine, names []string) {
	if row.Networks = ""; len(names) > 0 {
		row.Networks = encode(slices.Compact(slices.Sorted(slices.Values(names))))
	}
}

func errNoNetwork(name string, err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return fault.New(fault.NotFound, "there is no network %.80q; run: roost network list", name)
	}
	return err
}

// holdNetwork keeps a network's deletion and a machine's joining it apart, until the commit.
func holdNetwork(ctx context.Context, q *store.Queries, org, name string) error {
	_, err := q.HoldNetwork(ctx, store.HoldNetworkParams{Org: org, Name: name})
	return errNoNetwork(name, err)
}

// membersOf returns the machines on each of an organization's networks in order of name,
// with those that are being made or destroyed.
func membersOf(ctx context.Context, q *store.Queries, org string) (map[string][]store.MachinesOnNetworksRow, error) {
	rows, err := q.MachinesOnNetworks(ctx, org)
	members := map[string][]store.MachinesOnNetworksRow{}
	for _, row := range rows {
		for _, name := range decode[[]string](row.Networks) {
			members[name] = append(members[name], row)
		}
	}
	return members, err
}

// CreateNetwork makes a private network with no machine on it.
func (mg *Manager) CreateNetwork(ctx context.Context, ref Ref) (Network, error) {
	if err := checkName(ref.Name); err != nil {
		return Network{}, err
	}
	now := time.Now().UnixMilli()
	err := mg.cfg.Store.WriteAlone(ctx, "networks/"+ref.Org, func(q *store.Queries) error {
		rows, err := q.ListNetworks(ctx, ref.Org)
		switch {
		case err != nil:
			return err
		case slices.ContainsFunc(rows, func(row store.Network) bool { return row.Name == ref.Name }):
			return fault.New(fault.Conflict, "network %q already exists; to put a machine on it, run: roost network join NAME %[1]s", ref.Name)
		case len(rows) >= maxNetworks:
			return fault.New(fault.Conflict, "the organization has %d networks, which is the limit; delete one", maxNetworks)
		}
		return q.InsertNetwork(ctx, store.InsertNetworkParams{Org: ref.Org, Name: ref.Name, CreatedAt: now})
	})
	return Network{Name: ref.Name, Created: store.TimeOf(now)}, err
}

// Networks returns an organization's private networks in order of name.
func (mg *Manager) Networks(ctx context.Context, org string) ([]Network, error) {
	rows, err := mg.cfg.Store.Read.ListNetworks(ctx, org)
	if err != nil {
		return nil, err
	}
	members, err := membersOf(ctx, mg.cfg.Store.Read, org)
	networks := make([]Network, len(rows))
	for i, row := range rows {
		networks[i] = Network{Name: row.Name, Created: store.TimeOf(row.CreatedAt)}
		for _, m := range members[row.Name] {
			if addr, ok := network.PeerAddr(m.Number); ok && isSettled(store.Machine{Intent: m.Intent}) {
				networks[i].Members = append(networks[i].Members, NetworkMember{Name: m.Name, Labels: decode[[]string](m.Labels), Address: addr})
			}
		}
	}
	return networks, err
}

// DeleteNetwork deletes a private network that no machine is on.
func (mg *Manager) DeleteNetwork(ctx context.Context, ref Ref) error {
	mg.peering.changing.Lock()
	defer mg.peering.changing.Unlock()
	// A new machine is counted here, or else its own transaction finds no network.
	return mg.cfg.Store.Write(ctx, func(q *store.Queries) error {
		if err := holdNetwork(ctx, q, ref.Org, ref.Name); err != nil {
			return err
		}
		all, err := membersOf(ctx, q, ref.Org)
		if err != nil {
			return err
		}
		if members := all[ref.Name]; len(members) > 0 {
			return fault.New(fault.Conflict, "network %q still has machines on it; first run, for each: roost network leave %s %[1]s", ref.Name, members[0].Name)
		}
		return q.DeleteNetwork(ctx, store.DeleteNetworkParams{Org: ref.Org, Name: ref.Name})
	})
}

// addNetworks adds networks to a record. Whether they exist is for the transaction
// that stores it to say.
func addNetworks(row *store.Machine, names []string) error {
	setNetworks(row, slices.Concat(networksOf(*row), names))
	if n := len(networksOf(*row)); n > maxNetworksOfMachine {
		return fault.New(fault.Invalid, "a machine can be on %d networks, not %d; leave one", maxNetworksOfMachine, n)
	}
	for _, name := range names {
		if err := checkName(name); err != nil {
			return err
		}
	}
	return nil
}

// bearOnNetworks gives a new machine its address, if it is on any network.
func (m *machine) bearOnNetworks(ctx context.Context, q *store.Queries) error {
	if m.row.Networks == "" {
		return nil
	}
	if err := checkNetworks(ctx, q, m.row); err != nil {
		return err
	}
	s, err := m.newSeat(ctx, q)
	if err == nil {
		m.mg.peering.add(s) // a machine that is not born is forgotten
	}
	return err
}

func checkNetworks(ctx context.Context, q *store.Queries, row store.Machine) error {
	for _, name := range networksOf(row) {
		if err := holdNetwork(ctx, q, row.Org, name); err != nil {
			return err
		}
	}
	return nil
}

// JoinNetwork puts a machine on a private network, without waking it. It does
// nothing to one that is on it.
func (mg *Manager) JoinNetwork(ctx context.Context, ref Ref, name string) (Info, error) {
	return mg.operate(ctx, ref, func(m *machine, ctx context.Context) error {
		mg.peering.changing.Lock()
		defer mg.peering.changing.Unlock()
		row := m.row
		if err := addNetworks(&row, []string{name}); err != nil || row == m.row {
			return err
		}
		s := mg.peering.seatOf(row.ID)
		err := m.commit(ctx, row, func(q *store.Queries) error {
			err := checkNetworks(ctx, q, row)
			if err == nil && s == nil {
				s, err = m.newSeat(ctx, q)
			}
			return err
		})
		if f, ok := errors.AsType[*fault.Error](err); ok {
			return f
		} else if err != nil {
			return err
		}
		mg.peering.add(s)
		m.emit("network.joined", "the machine joined the network "+name, journal.Detail{"network": name})
		return nil
	})
}

// LeaveNetwork takes a machine off a private network, without waking it, and cuts
// the connections that only this network allowed. It does nothing to one that is
// not on it.
func (mg *Manager) LeaveNetwork(ctx context.Context, ref Ref, name string) (Info, error) {
	return mg.operate(ctx, ref, func(m *machine, ctx context.Context) error {
		mg.peering.changing.Lock()
		defer mg.peering.changing.Unlock()
		row := m.row
		setNetworks(&row, slices.DeleteFunc(networksOf(row), func(on string) bool { return on == name }))
		if row == m.row { // a mistyped name must not look like a success
			_, err := mg.cfg.Store.Read.GetNetwork(ctx, store.GetNetworkParams{Org: ref.Org, Name: name})
			return errNoNetwork(name, err)
		}
		if err := m.commit(ctx, row); err != nil {
			return err
		}
		mg.peering.cutForbidden(m)
		m.emit("network.left", "the machine left the network "+name, journal.Detail{"network": name})
		return nil
	})
}
