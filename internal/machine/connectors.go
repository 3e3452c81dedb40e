package machine

import (
	"context"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/connector"
	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/wire"
)

// placeholderPatience is how long a change to a connector waits for busy machines to
// take their placeholders. Its policy holds at once all the same.
const placeholderPatience = 5 * time.Second

// hasConnectors is false for a builder, whose name and labels nobody chose.
func (m *machine) hasConnectors() bool { return m.mg.cfg.Connectors != nil && !hidden(m.ref.Name) }

func (m *machine) interceptor() network.Interceptor {
	if !m.hasConnectors() {
		return nil
	}
	return m.mg.cfg.Connectors.Interceptor(m.ref.Org, m.forConnectors)
}

func (m *machine) forConnectors() connector.Machine {
	return m.subjectOf(m.record())
}

func (m *machine) subjectOf(row store.Machine) connector.Machine {
	return connector.Machine{Org: row.Org, Name: row.Name, Labels: decode[[]string](row.Labels), Headers: m.headersOf(row)}
}

// prepareAgent sends p with the machine's placeholders. They lie below the image's
// variables, so that any other value wins, with an agent of any age.
func (m *machine) prepareAgent(ctx context.Context, l launched, p wire.Prepare) (wire.Hello, error) {
	var env []string
	if m.mg.cfg.Connectors != nil && (!hidden(l.row.Name) || m.savedAsIs) { // an image could keep it, in Java's list for one
		p.Connectors.Authority = m.mg.cfg.Connectors.Authority()
	}
	if m.hasConnectors() && l.row.Name == m.ref.Name { // a boot for the cache is nobody's
		env, p.Connectors.Admitted = m.mg.cfg.Connectors.Env(m.subjectOf(l.row))
	}
	p.Image.Env = slices.Concat(env, p.Image.Env)
	hello, err := l.link.agent.Prepare(ctx, p)
	if err != nil || !p.Connectors.Admitted || slices.Contains(hello.Capabilities, wire.CapabilityTrust) {
		return hello, err
	}
	env, err = l.link.agent.LendTrust(ctx, slices.Concat(p.Authorities, p.Connectors.Authority))
	if err != nil {
		m.log.Warn("the machine may not trust its connectors until it is restarted", "error", err)
	}
	if env == nil {
		return hello, nil
	}
	p.Image.Env = slices.Concat(env, p.Image.Env)
	return l.link.agent.Prepare(ctx, p)
}

// followConnectors keeps machines in step with their connectors and their labels.
func (mg *Manager) followConnectors() {
	connectors := mg.cfg.Connectors
	if connectors == nil {
		return
	}
	connectors.OnChange(mg.renewPlaceholders)
	mg.Watch(func(c Change) {
		if c.Created || c.Destroyed || slices.Equal(c.Before.Labels, c.After.Labels) {
			return
		}
		connectors.Review(c.After.Org)
		m, err := mg.find(Ref{Org: c.After.Org, Name: c.After.Name})
		if err == nil && len(connectors.List(c.After.Org)) > 0 {
			m.outdateAgent() // the change is made in its turn
		}
	})
}

// outdateAgent has the agent prepared again before the next request. A machine that
// sleeps is left asleep.
func (m *machine) outdateAgent() {
	if m.run == nil {
		return
	}
	m.stopAdmitting()
	m.run.ready = false
	// Services and cron jobs start without a request.
	m.inBackground("give the machine its placeholders", func(ctx context.Context) error {
		if m.run == nil || m.run.ready || m.state() != Running {
			return nil
		}
		return m.prepare(ctx, launched{row: m.row, run: m.run, link: m.link}, runtimeTimeout)
	})
}

func (mg *Manager) renewPlaceholders(org string, affected func(connector.Machine) bool) {
	machines := slices.DeleteFunc(mg.all(), func(m *machine) bool {
		return m.ref.Org != org || !m.hasConnectors() || !affected(m.forConnectors())
	})
	done := make(chan struct{}, len(machines))
	for _, m := range machines {
		mg.spawn(func() {
			_ = m.inTurn(mg.closing, func(context.Context) error { // fails only if there is nothing left to do
				m.outdateAgent()
				return nil
			})
			done <- struct{}{}
		})
	}
	ctx, cancel := context.WithTimeout(mg.closing, placeholderPatience)
	defer cancel()
	for range machines {
		select {
		case <-done:
		case <-ctx.Done():
			return
		}
	}
}
