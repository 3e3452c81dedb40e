package hostcli

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/parts"
	"github.com/roostvm/roost/internal/progress"
)

const unitName = "roost.service"

// unit is what systemd says of the unit in packaging/roost.service.
type unit struct {
	active, fileState, status, program string
	mainPID, controlPID                int
}

func systemctl(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "systemctl", append(args, unitName)...)
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("systemctl %s %s: %w: %s", args[0], unitName, err, bytes.TrimSpace(complaint.Bytes()))
	}
	return string(out), nil
}

var programPath = regexp.MustCompile(`path=(.*?) ;`)

func showUnit(ctx context.Context) (*unit, error) {
	text, err := systemctl(ctx, "show", "--property=ActiveState,UnitFileState,StatusText,ExecStart,MainPID,ControlPID")
	u := &unit{}
	for line := range strings.Lines(text) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), "="); key {
		case "ActiveState":
			u.active = value
		case "UnitFileState":
			u.fileState = value
		case "StatusText":
			u.status = value
		case "ExecStart":
			if match := programPath.FindStringSubmatch(value); match != nil {
				u.program = match[1]
			}
		case "MainPID":
			u.mainPID, _ = strconv.Atoi(value)
		case "ControlPID":
			u.controlPID, _ = strconv.Atoi(value)
		}
	}
	return u, err
}

// findUnit returns nil unless it is for systemd to run this directory's server: it
// does so now, or its unit is enabled and the config file names the directory.
func findUnit(ctx context.Context, data datadir.Dir) (*unit, error) {
	if booted, err := os.Stat("/run/systemd/system"); err != nil || !booted.IsDir() || os.Geteuid() != 0 {
		return nil, nil
	}
	u, err := showUnit(ctx)
	switch {
	case err != nil:
		return nil, err
	case u.program == "" || u.controlPID == os.Getpid(): // there is no unit, or we are a step of it
		return nil, nil
	case u.mainPID != 0 && u.mainPID == serverPID(data):
		return u, nil
	case !strings.HasPrefix(u.fileState, "enabled") && (u.active == "inactive" || u.active == "failed"):
		return nil, nil
	}
	// A file that the unit's server would refuse names no directory.
	if theirs, err := config.FromDefaultFile(); err != nil || theirs.Data != data {
		return nil, nil
	}
	return u, nil
}

// check refuses to start a server that would not be the one that was asked for.
func (u *unit) check(s config.Settings) error {
	const otherwise = "For a server of your own, choose another directory with --data, or run: systemctl disable --now roost"
	if self, err := os.Executable(); err != nil {
		return err
	} else if !sameFile(self, u.program) {
		return fmt.Errorf("systemd runs %s on %s, and this is %s; run: %[1]s up\n%[4]s", u.program, s.Data, self, otherwise)
	}
	theirs, err := config.FromDefaultFile()
	if err != nil {
		return err
	}
	differing := slices.DeleteFunc(slices.Clone(s.Flags), func(flag string) bool {
		return slices.Contains(theirs.Flags, flag) || strings.HasPrefix(flag, "--data=")
	})
	for _, entry := range s.Env {
		if name, _, _ := strings.Cut(entry, "="); !slices.Contains(theirs.Env, entry) {
			differing = append(differing, "--"+strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(name, "ROOST_")), "_", "-")+"=…")
		}
	}
	if len(differing) > 0 {
		return fmt.Errorf("systemd runs the server on %s, with the settings in %s; put these there: %s\n%s",
			s.Data, config.DefaultFile, strings.Join(differing, " "), otherwise)
	}
	return nil
}

// ensureUnit is ensureServer for a server that systemd runs.
func ensureUnit(ctx context.Context, s config.Settings) error {
	u, err := settledUnit(ctx)
	if err != nil {
		return err
	}
	status, err := unitStatus(s)
	if err != nil {
		return err
	}
	_, noToken := os.Stat(s.Data.AdminToken())
	if u.active == "active" && u.status == status && noToken == nil && sameFile(fmt.Sprintf("/proc/%d/exe", u.mainPID), u.program) {
		return nil
	}
	return progress.Step(os.Stderr, "Starting "+unitName, func(log io.Writer) error {
		if serverPID(s.Data) != u.mainPID { // one from before there was a unit
			if err := stopServer(ctx, s.Data); err != nil {
				return err
			}
		}
		began := time.Now()
		_, err := systemctl(ctx, "restart")
		if err != nil {
			journal := exec.CommandContext(ctx, "journalctl", "--quiet", "--output=cat", "--unit="+unitName, fmt.Sprintf("--since=@%d", began.Unix()))
			journal.Stdout = log
			_ = journal.Run() // systemctl's error says where else to look
		}
		return err
	})
}

// settledUnit waits for a stop that is under way.
func settledUnit(ctx context.Context) (*unit, error) {
	for {
		u, err := showUnit(ctx)
		if err != nil || u.active != "deactivating" {
			return u, err
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// stopAnyServer is stopServer for a directory that may have a unit. The machines
// go on running, unless the unit was between two servers.
func stopAnyServer(ctx context.Context, data datadir.Dir, u *unit) error {
	// A server that ends of its own accord is neither restarted nor followed by
	// the hibernation that "systemctl stop" brings.
	if err := stopServer(ctx, data); err != nil || u == nil {
		return err
	}
	for {
		u, err := settledUnit(ctx)
		if err != nil {
			return err
		}
		if u.active != "active" || serverPID(data) != 0 { // else systemd has yet to notice
			_, err = systemctl(ctx, "stop")
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// unitStatus is what a server shows in "systemctl status". It tells a later
// "roost up" whether the settings or the parts have changed since.
func unitStatus(s config.Settings) (string, error) {
	have, err := parts.Current(blob.Open(s.Data.Blobs()))
	settings := fmt.Append(nil, s.Flags, have)
	// Anyone can read the status, and could test guesses at a password against a hash of it.
	if file, err := os.Stat(config.DefaultFile); err == nil && len(s.Env) > 0 {
		settings = fmt.Append(settings, file.ModTime().UnixNano())
	}
	sum := sha256.Sum256(settings)
	return fmt.Sprintf("Serving %s (configuration %x)", s.Data, sum[:4]), err
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
