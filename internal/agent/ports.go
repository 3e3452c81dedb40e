package agent

func (s *Server) portsPart() part { return part{} }
