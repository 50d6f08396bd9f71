package catalog

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode"
)

const (
	// ServerCardSchema is the JSON Schema of a Server Card (SEP-2127).
	ServerCardSchema = "https://static.modelcontextprotocol.io/schemas/v1/server-card.schema.json"
	// ServerCardName is kitbag's reverse-DNS identity.
	ServerCardName = "io.github.kitbag/kitbag"
	// ServerCardMediaType is the media type of a Server Card.
	ServerCardMediaType = "application/mcp-server-card+json"
	// SupportedProtocolVersion is the newest MCP revision that kitbag speaks.
	SupportedProtocolVersion = "2026-07-28"
)

const maxCardVersion = 255

// ServerCard is a public discovery document. It identifies a server and its
// endpoint, and lists no tools.
type ServerCard struct {
	// Schema is ServerCardSchema.
	Schema string `json:"$schema"`
	// Name is the server's reverse-DNS identity.
	Name string `json:"name"`
	// Version is the server's build version.
	Version string `json:"version"`
	// Description is a summary that anybody may read.
	Description string `json:"description"`
	// Remotes are the endpoints that a client can open.
	Remotes []ServerCardRemote `json:"remotes"`
}

// ServerCardRemote is one endpoint on a Server Card.
type ServerCardRemote struct {
	// Type is the transport, streamable-http.
	Type string `json:"type"`
	// URL is the endpoint.
	URL string `json:"url"`
	// SupportedProtocolVersions lists the MCP revisions spoken there, newest first.
	SupportedProtocolVersions []string `json:"supportedProtocolVersions"`
}

// NewServerCard returns the card of a Streamable HTTP endpoint. The card is
// public, so the endpoint's credentials and query are left out.
func NewServerCard(endpoint, version string) (ServerCard, error) {
	public, err := publicEndpoint(endpoint)
	if err != nil {
		return ServerCard{}, err
	}
	version = strings.TrimSpace(version)
	if version == "" || len(version) > maxCardVersion || strings.ContainsFunc(version, unicode.IsSpace) {
		return ServerCard{}, fmt.Errorf("a Server Card's version must be 1 to %d bytes without spaces, not %q", maxCardVersion, version)
	}
	return ServerCard{
		Schema:      ServerCardSchema,
		Name:        ServerCardName,
		Version:     version,
		Description: "One endpoint for all of your MCP servers, each started when it is used.",
		Remotes: []ServerCardRemote{{
			Type:                      "streamable-http",
			URL:                       public,
			SupportedProtocolVersions: []string{SupportedProtocolVersion, "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"},
		}},
	}, nil
}

// ServerCardURL returns where the card of a Streamable HTTP endpoint is served.
func ServerCardURL(endpoint string) (string, error) {
	public, err := publicEndpoint(endpoint)
	if err != nil {
		return "", err
	}
	return public + "/server-card", nil
}

// ServerCardURLOrEmpty is ServerCardURL, with "" for an endpoint that is not HTTP.
func ServerCardURLOrEmpty(endpoint string) string {
	cardURL, _ := ServerCardURL(endpoint)
	return cardURL
}

func publicEndpoint(endpoint string) (string, error) {
	parsed, err := parseEndpoint(endpoint)
	if err != nil {
		return "", err
	}
	public := url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path, RawPath: parsed.RawPath}
	return strings.TrimRight(public.String(), "/"), nil
}

// parseEndpoint does not quote the endpoint in its error, as it may hold a secret.
func parseEndpoint(endpoint string) (*url.URL, error) {
	parsed, err := url.Parse(strings.TrimSpace(endpoint))
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" {
		return nil, errors.New("the endpoint must be an http or https URL with a host, such as http://127.0.0.1:8080/mcp")
	}
	return parsed, nil
}
