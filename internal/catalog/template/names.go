package template

import (
	"crypto/sha256"
	"encoding/base32"
	"regexp"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image"
)

// DefaultTag is the tag of a name that has none.
const DefaultTag = "default"

// InterpreterAlias is what E2B's SDKs call the image of the code interpreter.
const InterpreterAlias = "code-interpreter-v1"

const (
	maxTags  = 64
	idLength = 20
)

var (
	validName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,127}$`)
	validTag  = regexp.MustCompile(`^[a-z0-9_.-]{1,64}$`)
)

// lacking are E2B's own templates that have no counterpart, with what to do instead.
var lacking = map[string]string{
	"desktop":      "build a template of that name with the desktop's programs",
	"mcp-gateway":  "start MCP servers with commands.run, or as a template's start command",
	"devcontainer": "build the container's Dockerfile with fromDockerfile",
}

// builtInFor returns the built-in image that stands for a template or a registry's image.
func builtInFor(ref string) (name string, ok bool) {
	ref = strings.TrimSuffix(strings.TrimSuffix(ref, ":"+DefaultTag), ":latest")
	switch strings.TrimPrefix(ref, "docker.io/") {
	case "e2bdev/base":
		return image.Base, true
	case "e2bdev/code-interpreter", InterpreterAlias:
		return image.Interpreter, true
	}
	_, ok = image.Find(ref)
	return ref, ok
}

// idOf returns the id of an organization's template.
func idOf(org, name string) string {
	sum := sha256.Sum256([]byte(org + "/" + name))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:]))[:idLength]
}

// imageOf returns the name of a tag's image.
func imageOf(name, tag string) string {
	if tag == DefaultTag {
		return name
	}
	return name + ":" + tag
}

// reference is [ORG/]NAME[:TAG], where NAME may be an id and TAG that of a build.
type reference struct {
	name, tag string
	tagged    bool
}

func parseReference(org, text string) reference {
	text = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), org+"/")
	name, tag, tagged := strings.Cut(text, ":")
	if !tagged {
		tag = DefaultTag
	}
	return reference{name, tag, tagged}
}

// parseNew returns the name and the tags that a new build or snapshot asks for.
func parseNew(org, text string, more []string) (name string, tags []string, err error) {
	ref := parseReference(org, text)
	if !validName.MatchString(ref.name) {
		return "", nil, fault.New(fault.Invalid, "%.80q is not a valid name for a template: use 1 to 128 letters, digits, hyphens and underscores, "+
			"with a letter or digit first, and then :TAG if you like", text)
	}
	if _, builtIn := builtInFor(ref.name); builtIn {
		return "", nil, fault.New(fault.Invalid, "%q is the name of a built-in template; choose another", ref.name)
	}
	if ref.tagged || len(more) == 0 {
		more = append([]string{ref.tag}, more...)
	}
	tags, err = parseTags(more)
	return ref.name, tags, err
}

// parseTags checks tags, and returns each once. Of NAME:TAG it takes the tag.
func parseTags(given []string) (tags []string, _ error) {
	if len(given) == 0 || len(given) > maxTags {
		return nil, fault.New(fault.Invalid, "give 1 to %d tags, not %d", maxTags, len(given))
	}
	for _, text := range given {
		tag := strings.ToLower(strings.TrimSpace(text))
		if name, rest, ok := strings.Cut(tag, ":"); ok && name != "" {
			tag = rest
		}
		if !validTag.MatchString(tag) {
			return nil, fault.New(fault.Invalid, "%.80q is not a valid tag: use 1 to 64 letters, digits, dots, hyphens and underscores", text)
		}
		if !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	return tags, nil
}

func errNoTemplate(ref string) error {
	return fault.New(fault.NotFound, "template '%.255s' not found; build it with Template.build, or see those here with: roost image list", plain(ref))
}
