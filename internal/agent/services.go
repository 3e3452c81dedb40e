package agent

func (s *Server) servicesPart() part { return part{} }
