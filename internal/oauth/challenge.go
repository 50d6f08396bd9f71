package oauth

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// maxScopes bounds what a server can make kitbag store and ask for.
const maxScopes = 200

// A challenge is what a WWW-Authenticate header says about logging in.
type challenge struct {
	MetadataURL string   `json:"metadataUrl,omitempty"`
	Scopes      []string `json:"scopes,omitempty"`

	needsScope bool
}

func parseChallenge(resp *http.Response) challenge {
	// A malformed header is as good as none: the well-known paths remain.
	all, _ := oauthex.ParseWWWAuthenticate(resp.Header.Values("WWW-Authenticate"))
	for _, c := range all {
		if c.Scheme == "bearer" {
			return challenge{
				MetadataURL: c.Params["resource_metadata"],
				Scopes:      union(strings.Fields(c.Params["scope"])),
				needsScope:  c.Params["error"] == "insufficient_scope",
			}
		}
	}
	return challenge{}
}

func (c challenge) empty() bool { return c.MetadataURL == "" && len(c.Scopes) == 0 }

// probe asks the server for its challenge, first as streamable HTTP would and then as SSE would.
// Some servers challenge only certain calls, so getting none is no error.
func probe(ctx context.Context, client *http.Client, serverURL string) (challenge, error) {
	for _, method := range []string{http.MethodPost, http.MethodGet} {
		var body io.Reader
		if method == http.MethodPost {
			body = strings.NewReader(`{"jsonrpc":"2.0","id":0,"method":"tools/list"}`)
		}
		req, err := http.NewRequestWithContext(ctx, method, serverURL, body)
		if err != nil {
			return challenge{}, err
		}
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Accept", "application/json, text/event-stream")
		resp, err := client.Do(req)
		if err != nil {
			return challenge{}, err
		}
		resp.Body.Close()
		if resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusOK {
			return parseChallenge(resp), nil
		}
	}
	return challenge{}, nil
}

// union joins lists of scopes, in order of first mention.
func union(lists ...[]string) []string {
	var all []string
	for _, scope := range slices.Concat(lists...) {
		if len(all) < maxScopes && !slices.Contains(all, scope) {
			all = append(all, scope)
		}
	}
	return all
}

// missing returns the scopes of want that are not in have.
func missing(want, have []string) []string {
	return slices.DeleteFunc(slices.Clone(want), func(scope string) bool { return slices.Contains(have, scope) })
}
