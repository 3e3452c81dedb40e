package cron

import (
	"bufio"
	"cmp"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// maxJobs keeps an entry whose jobs never end from using up the agent's files.
	maxJobs = 256
	// outputPatience is how long the end of a job waits for the end of its output,
	// which a child may hold open.
	outputPatience = 200 * time.Millisecond
)

// start runs an entry's command, and logs what becomes of it.
func (s *Scheduler) start(e *entry, now time.Time) {
	end, ok := s.status.begin(now)
	if !ok {
		s.logf(now, "%s: not started: %d jobs are still running", e, maxJobs)
		return
	}
	user, _ := s.table.user(e.user)
	process, output, err := s.spawn(e, user)
	if err != nil {
		s.logf(now, "%s: not started: %v", e, err)
		end()
		return
	}
	late := ""
	if !e.atBoot && now.Sub(e.next) >= time.Minute {
		late = ", for the run missed at " + e.next.UTC().Format(time.RFC3339)
	}
	s.logf(now, "%s: started as %s%s: %s", e, e.user, late, e.command)
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		defer output.Close()
		s.logOutput(e, output)
	}()
	go func() {
		defer end()
		defer process.Release()
		result := process.Wait()
		select {
		case <-drained:
		case <-time.After(outputPatience):
		}
		if result.Exceeded != "" {
			s.logf(s.now(), "%s: the machine ran out of %s", e, result.Exceeded)
		}
		s.logf(s.now(), "%s: ended with status %d", e, result.Code)
	}()
}

func (s *Scheduler) spawn(e *entry, user account.User) (*proc.Process, *os.File, error) {
	stdin, input, err := user.Pipe(account.ReadEnd)
	if err != nil {
		return nil, nil, err
	}
	defer unix.Close(stdin)
	go func() {
		defer input.Close()
		_, _ = input.WriteString(e.input) // the job need not read it
	}()
	stdout, output, err := user.Pipe(account.WriteEnd)
	if err != nil {
		return nil, nil, err
	}
	defer unix.Close(stdout)
	shell := cmp.Or(lookup(e.env, "SHELL"), "/bin/sh")
	process, err := s.config.Spawn(wire.Command{
		Args: []string{shell, "-c", e.command},
		Dir:  cmp.Or(lookup(e.env, "HOME"), "~"),
		Env:  slices.Concat(s.systemEnv(), e.env, []string{"SHELL=" + shell, "LOGNAME=" + user.Name}),
	}, user, [3]int{stdin, stdout, stdout})
	if err != nil {
		output.Close()
		return nil, nil, err
	}
	return process, output, nil
}

// systemEnv reads /etc/environment, which Debian's cron gives to jobs through PAM.
func (s *Scheduler) systemEnv() (env []string) {
	text, _, _ := readFile(s.config.Root + "/etc/environment") // there need be none
	for _, line := range lines(text) {
		if pair, ok := parseSetting(strings.TrimPrefix(line, "export ")); ok && line[0] != '#' {
			env = append(env, pair)
		}
	}
	return env
}

// logOutput logs each line, and a long one in pieces. What has come together is
// written together.
func (s *Scheduler) logOutput(e *entry, output io.Reader) {
	reader := bufio.NewReaderSize(output, 16<<10)
	var batch []byte
	for {
		line, _, err := reader.ReadLine()
		if err == nil {
			batch = appendLine(batch, s.now(), e.String()+": | "+string(line))
		}
		if ahead, _ := reader.Peek(reader.Buffered()); !slices.Contains(ahead, '\n') || len(batch) > maxBatch {
			s.log.write(batch)
			batch = batch[:0]
		}
		if err != nil {
			return
		}
	}
}
