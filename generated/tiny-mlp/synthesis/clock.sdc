create_clock -name aclk -period 5.000 [get_ports aclk]
