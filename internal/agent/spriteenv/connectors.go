package spriteenv

import "strings"

func connectorCommands() []command {
	return []command{
		{"connectors list", "", "List the APIs for which the server adds a credential", fixed("GET", "/v1/gateway/list")},
		{"connectors get", "ID", "Describe a connector, by its id or its name", named("GET", "/v1/connectors/", "")},
		{"connectors find", "QUERY...", "Look for a connector by name, host or keyword, and say what to do next", plain(func(e Env, words []string) error {
			return e.call("GET", withQuery("/v1/gateway/find", "query", strings.Join(words, " ")), nil)
		})},
	}
}
