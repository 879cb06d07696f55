/* A program that was built against libfabric 1.4 or older asks for fi_fabric@FABRIC_1.0, whose attributes are
 * shorter. It must get libfabric's own, which widens them and calls this version. */
VERSION { FABRIC_1.1 { global: fi_fabric; }; }
