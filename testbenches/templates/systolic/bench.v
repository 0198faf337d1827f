// A host and an external memory around the systolic engine, for Verilator and for Icarus alike.
// It runs in a folder with program.hex and input.hex, writes output.hex, and prints each run's cycles or a fault.
// With cuts in its settings it also prints every handshake, and between two runs starts one more and resets that.
module {{ bench }}(input clock);
    localparam BYTES = {{ word_bytes }}, WORDS = {{ words }};
    reg [8 * BYTES - 1:0] memory [0:WORDS - 1];
    reg [8 * BYTES - 1:0] word;
    // The regions' first words and ends, in the order of their registers.
    reg [31:0] first [0:3], past [0:3], value;
    integer runs, cuts, rate, latency, seed, rewritten, index, found, input_file, output_file, settings;
    reg [63:0] now = 0, patience, busy_cycles = 0, cut [0:63], cycles;

    initial begin
        settings = $fopen("settings.txt", "r");
        found = $fscanf(settings, "%d %d %d %d %d %d %d", runs, cuts, rate, latency, seed, patience, rewritten);
        for (index = 0; index < 4; index = index + 1) begin
            found = $fscanf(settings, "%d", value);
            first[index] = value;
            found = $fscanf(settings, "%d", value);
            past[index] = value;
        end
        for (index = 0; index < cuts; index = index + 1) begin
            found = $fscanf(settings, "%d", cycles);
            cut[index] = cycles;
        end
        $readmemh("program.hex", memory, first[0], past[0] - 1);
        input_file = $fopen("input.hex", "r");
        output_file = $fopen("output.hex", "w");
    end

    task fail(input [8 * 64 - 1:0] why);
        begin
            $display("FAULT %0s, in cycle %0d", why, now);
            $finish;
        end
    endtask

    reg [2:0] resetting = 4;
    // The run is one that will be cut short.
    reg doomed = 0;
    wire aresetn = resetting == 0;
    wire busy, irq, lite_awready, lite_arready, lite_bvalid, lite_rvalid;
    wire [31:0] lite_rdata;
    wire [1:0] lite_bresp;

    function is_within(input [31:0] address, input [7:0] length, input integer region);
        is_within = address / BYTES >= first[region] && address / BYTES + length < past[region];
    endfunction

    // A program that looks rows up writes its own commands.
    function is_allowed(input [31:0] address, input [7:0] length, input may_read);
        is_allowed = is_within(address, length, 2) || is_within(address, length, 3)
            || is_within(address, length, 0) && address / BYTES + length < first[0] + rewritten
            || may_read && (is_within(address, length, 0) || is_within(address, length, 1));
    endfunction

    task note(input [2:0] channel, input [31:0] first_word, input [7:0] length);
        if (cuts > 0 && !doomed) $display("bus %0d %0d %0d %0d", busy_cycles, channel, first_word, length + 1);
    endtask

{{ memory_model }}
    // The host. Steps 0 to 3 set the bases, 4 starts a run, 5 waits, 6 reads the status, and 7 the cycles.
    reg [2:0] step = 0;
    reg is_taken = 0;
    reg [63:0] step_began = 0;
    wire lite_writes = aresetn && step <= 4 && !is_taken, lite_reads = step >= 6 && !is_taken;
    wire [4:0] lite_address = step < 4 ? 16 + 4 * step : step == 4 ? 0 : 4 * (step - 5);
    wire [31:0] lite_wdata = step < 4 ? first[step[1:0]] * BYTES : 1;

    integer cuts_made = 0;

    always @(posedge clock) if (!aresetn) begin
        if (resetting == 1 && {busy, irq, arvalid, awvalid, wvalid, lite_bvalid, lite_rvalid} !== 0)
            fail("the engine is not idle in reset");
        resetting <= resetting - 1;
        {step, is_taken, doomed, busy_cycles} <= 0;
        step_began <= now;
    end else if (doomed && busy && busy_cycles == cut[cuts_made]) begin
        resetting <= 4;
        cuts_made <= cuts_made + 1;
    end else begin
        // Without this check, version 5.006 of Verilator drops a file that only $fscanf uses.
        if (input_file == 0 || output_file == 0) fail("a file cannot be opened");
        if (busy) busy_cycles <= busy_cycles + 1;
        if (lite_writes && lite_awready || lite_reads && lite_arready) is_taken <= 1;
        if (now - step_began > patience) fail("the engine does not finish");
        if (step == 5 ? irq : lite_bvalid || lite_rvalid) begin
            {is_taken, step_began} <= {1'b0, now};
            step <= step + 1;
            if (step <= 4 && lite_bresp !== 0) fail("a register cannot be written");
            if (step == 3 && !doomed) for (index = first[1]; index < past[1]; index = index + 1) begin
                found = $fscanf(input_file, "%h", word);
                memory[index] = word;
            end
            if (step == 5 && (reads_in != reads_out || writes_in != answers_out)) fail("the run ends before its bursts");
            if (step == 6 && lite_rdata !== 2) fail("the status is not done");
            if (step == 7) begin
                if (lite_rdata !== busy_cycles[31:0]) fail("the cycle counter is wrong");
                for (index = first[2]; index < past[2]; index = index + 1) $fwrite(output_file, "%h\n", memory[index]);
                $display("cycles %0d", busy_cycles);
                busy_cycles <= 0;
                doomed <= cuts_made < cuts;
                runs = runs - 1;
                if (runs == 0) begin
                    $fclose(output_file);
                    $finish;
                end
            end
        end
    end

    {{ top }} engine(
        .aclk(clock), .aresetn(aresetn), .busy(busy), .irq(irq),
        .m_axi_arvalid(arvalid), .m_axi_arready(arready), .m_axi_araddr(araddr), .m_axi_arlen(arlen),
        .m_axi_arsize(arsize), .m_axi_arburst(arburst), .m_axi_awsize(awsize), .m_axi_awburst(awburst), .m_axi_wstrb(wstrb),
        .m_axi_rvalid(rvalid), .m_axi_rready(rready), .m_axi_rdata(rdata), .m_axi_rlast(rlast), .m_axi_rresp(2'd0), .m_axi_rid(1'b0),
        .m_axi_awvalid(awvalid), .m_axi_awready(awready), .m_axi_awaddr(awaddr), .m_axi_awlen(awlen),
        .m_axi_wvalid(wvalid), .m_axi_wready(wready), .m_axi_wdata(wdata), .m_axi_wlast(wlast),
        .m_axi_bvalid(bvalid), .m_axi_bready(bready), .m_axi_bresp(2'd0), .m_axi_bid(1'b0),
        .s_axil_awvalid(lite_writes), .s_axil_awready(lite_awready), .s_axil_awaddr(lite_address),
        .s_axil_wvalid(lite_writes), .s_axil_wdata(lite_wdata), .s_axil_wstrb(4'hf),
        .s_axil_bvalid(lite_bvalid), .s_axil_bresp(lite_bresp), .s_axil_bready(1'b1),
        .s_axil_arvalid(lite_reads), .s_axil_arready(lite_arready), .s_axil_araddr(lite_address),
        .s_axil_rvalid(lite_rvalid), .s_axil_rready(1'b1), .s_axil_rdata(lite_rdata));
endmodule

`ifndef VERILATOR
module {{ clocked }};
    reg clock = 0;
    always #1 clock = !clock;
    {{ bench }} bench(clock);
endmodule
`endif
