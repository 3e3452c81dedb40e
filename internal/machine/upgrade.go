package machine

import "context"

// Upgrade moves a machine to this server's agent and runtime, and reports whether
// that took a restart, which ends its processes. A machine that has them already
// is left alone, and so is a stopped one, whose next boot takes them. The image
// stays, since the disk holds only changes to it.
func (mg *Manager) Upgrade(ctx context.Context, ref Ref) (_ Info, restarted bool, _ error) {
	info, err := mg.operate(ctx, ref, func(m *machine, ctx context.Context) error {
		runtime, err := mg.runtimeFor(m.row.Isolation)
		if err != nil {
			return err
		}
		if m.state() == Stopped || m.row.Agent == string(mg.cfg.Agent) && m.row.Runtime == string(runtime) {
			return nil
		}
		restarted = true
		return m.restart(ctx)
	})
	return info, restarted, err
}
