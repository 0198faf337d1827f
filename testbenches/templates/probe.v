// The design under its own ports, printing every beat that passes between its stages.
module probe (
    input wire aclk, input wire aresetn
{%- for port in ports %}{% set forward = "input" if port.is_input else "output" %},
    {{ forward }} wire [{{ port.width - 1 }}:0] {{ port.name }}_tdata, {{ forward }} wire {{ port.name }}_tvalid, {{ port.name }}_tlast,
    {{ "output" if port.is_input else "input" }} wire {{ port.name }}_tready
{%- endfor %}
);
    {{ design_top }} dut (
        .aclk(aclk), .aresetn(aresetn)
{%- for port in ports %},
        {% for signal in signals %}.{{ port.name }}_{{ signal }}({{ port.name }}_{{ signal }}){{ ", " if not loop.last }}{% endfor %}
{%- endfor %}
    );
    always @(posedge aclk) if (aresetn) begin
{%- for stage in stages %}
        if (dut.{{ stage.name }}.out_valid) begin
            $write("STAGE {{ stage.id }} ");
            {%- for slice in stage.slices %}
            $write("%h", dut.{{ stage.name }}.out_data{{ slice }});
            {%- endfor %}
            $display;
        end
{%- endfor %}
    end
endmodule
