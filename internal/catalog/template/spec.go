package template

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image/oci"
)

const (
	maxSteps = 200
	// maxCommandBytes is under the kernel's limit for one argument.
	maxCommandBytes = 100 << 10
	maxEnvBytes     = 64 << 10
	maxShownBytes   = 500
)

// The types of a Step.
const (
	stepRun     = "RUN"
	stepCopy    = "COPY"
	stepEnv     = "ENV"
	stepWorkDir = "WORKDIR"
	stepUser    = "USER"
)

// Spec says what to build. It has one of FromImage and FromTemplate.
type Spec struct {
	FromImage, FromTemplate string
	// Credentials are for FromImage's registry, and are kept nowhere.
	Credentials oci.Credentials
	Steps       []Step
	// Start runs at each boot, and Ready until it succeeds, before the memory is saved.
	Start, Ready string
	// Force pulls the image again, and takes no step from the cache.
	Force bool
}

// Step is an instruction, with its arguments as E2B's SDKs send them.
type Step struct {
	Type string
	Args []string
	// Files names the upload of a COPY.
	Files string
	// Force runs it, and so all that follow, whatever the cache has.
	Force bool
}

var (
	validHash = regexp.MustCompile(`^[0-9A-Za-z_-]{1,128}$`)
	validMode = regexp.MustCompile(`^[0-7]{1,5}$`)
)

func (s Spec) check() error {
	switch {
	case (s.FromImage == "") == (s.FromTemplate == ""):
		return fault.New(fault.Invalid, "a build starts from one of fromImage and fromTemplate")
	case len(s.Steps) > maxSteps:
		return fault.New(fault.Invalid, "%d steps are too many; a build has at most %d, so join commands with &&", len(s.Steps), maxSteps)
	}
	for i, step := range s.Steps {
		if err := step.check(); err != nil {
			return fault.New(fault.Invalid, "step %d: %v", i+1, err)
		}
	}
	return cmp.Or(checkText("the start command", s.Start), checkText("the ready command", s.Ready))
}

func checkText(what, text string) error {
	if len(text) > maxCommandBytes || strings.ContainsRune(text, 0) {
		return fault.New(fault.Invalid, "%s may have %d KiB and no NUL byte; copy in a script, and run that", what, maxCommandBytes>>10)
	}
	return nil
}

func (s Step) check() error {
	form, fits := "", s.arg(0) != ""
	switch s.Type {
	case stepRun:
		form, fits = "a command, and perhaps a user", len(s.Args) == 1 || len(s.Args) == 2
	case stepCopy:
		form = "a source, a destination, perhaps an owner and an octal mode, and a filesHash"
		fits = fits && s.arg(1) != "" && len(s.Args) <= 4 && (s.arg(3) == "" || validMode.MatchString(s.arg(3))) && validHash.MatchString(s.Files)
	case stepEnv:
		form, fits = `names without "=", each followed by its value`, fits && len(s.Args)%2 == 0
		for pair := range slices.Chunk(s.Args, 2) {
			fits = fits && pair[0] != "" && !strings.Contains(pair[0], "=")
		}
	case stepWorkDir:
		form, fits = "a path", fits && len(s.Args) == 1
	case stepUser:
		form, fits = "a user's name", fits && len(s.Args) == 1
	default:
		return fault.New(fault.Invalid, "there is no type of step %.40q; use RUN, COPY, ENV, WORKDIR or USER", s.Type)
	}
	if !fits {
		return fault.New(fault.Invalid, "%s takes %s", s.Type, form)
	}
	return checkText(s.Type, strings.Join(s.Args, ""))
}

func (s Step) arg(i int) string {
	if i >= len(s.Args) {
		return ""
	}
	return s.Args[i]
}

// key is the same for steps that do the same.
func (s Step) key() string { return fmt.Sprintf("%s %q %s", s.Type, s.Args, s.Files) }

// String shows a step in a log, without the values of variables.
func (s Step) String() string {
	var shown []string
	switch s.Type {
	case stepCopy:
		shown = s.Args[:2]
	case stepEnv:
		for pair := range slices.Chunk(s.Args, 2) {
			shown = append(shown, pair[0])
		}
	default:
		shown = s.Args[:1]
	}
	return s.Type + " " + brief(strings.Join(shown, " "))
}

// urlPassword matches what a URL has before its host.
var urlPassword = regexp.MustCompile(`://[^/@\s]+@`)

// brief shortens a command for a log, and leaves out the credentials in its URLs.
func brief(text string) string {
	if text = plain(urlPassword.ReplaceAllString(text, "://***@")); len(text) > maxShownBytes {
		return strings.ToValidUTF8(text[:maxShownBytes], "") + "..."
	}
	return text
}
