package wire

// ConnectorAuthority begins the common name of the server's own certificate
// authority, which vouches for the hosts of its connectors and for no others.
const ConnectorAuthority = "roost connectors"

// CapabilityTrust says that an agent takes the Authorities of every Prepare, and
// not only those that come with a new identity.
const CapabilityTrust = "trust"
