package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The files that select a machine for a directory, of which the first wins.
const (
	selectionFile = ".roost"
	spritesFile   = ".sprite"
)

const maxSelectionBytes = 64 << 10

// selection is the machine that stands in for a NAME that is left out.
type selection struct {
	Machine string `json:"machine"` // empty if there is none
	File    string `json:"file"`
}

// findSelection looks in the working directory and then in each one above it.
func findSelection() (selection, error) {
	dir, err := os.Getwd()
	if err != nil {
		return selection{}, fmt.Errorf("look for a selected machine: %w", err)
	}
	for {
		for _, name := range []string{selectionFile, spritesFile} {
			file := filepath.Join(dir, name)
			// Inside a machine, both are directories at the root.
			if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
				continue
			}
			machine, err := readSelection(file)
			if err != nil {
				return selection{}, fmt.Errorf("%s selects no machine: %w; mend or delete it, or run: roost use NAME", file, err)
			}
			return selection{machine, file}, nil
		}
		if dir == filepath.Dir(dir) {
			return selection{}, nil
		}
		dir = filepath.Dir(dir)
	}
}

func readSelection(file string) (string, error) {
	f, err := os.Open(file)
	if err != nil {
		return "", err
	}
	defer f.Close()
	// PowerShell writes UTF-16.
	data, err := io.ReadAll(transform.NewReader(io.LimitReader(f, maxSelectionBytes), unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	if err != nil {
		return "", err
	}
	return parseSelection(string(data))
}

var (
	comment     = regexp.MustCompile(`#[^\r\n]*`)
	machineName = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)
)

// parseSelection reads a name with comments around it, or the Sprites CLI's JSON.
func parseSelection(text string) (string, error) {
	name := strings.Trim(strings.TrimSpace(comment.ReplaceAllString(text, "")), `"'`)
	if strings.HasPrefix(name, "{") {
		var file struct {
			Sprite string `json:"sprite"`
		}
		if err := json.Unmarshal([]byte(text), &file); err != nil {
			return "", fmt.Errorf(`it is not JSON like {"sprite": "web"}: %w`, err)
		}
		name = strings.TrimSpace(file.Sprite)
	}
	if name == "" {
		return "", errors.New("it holds no name")
	}
	if !machineName.MatchString(name) {
		return "", fmt.Errorf("%.80q is not one name of lowercase letters, digits and hyphens", name)
	}
	return name, nil
}
